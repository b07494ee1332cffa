"""A context in words, for a terminal."""

from collections.abc import Iterator
from typing import Any

from pipeline.cli.wording import counted, harmless, one_line
from pipeline.client import Context


def headline(context: Context) -> str:
    facts = [
        " / ".join(filter(None, (context.get("tenant_id"), context["session_id"]))),
        f"{context['tokens']:,} of {context['budget']:,} tokens",
        counted(len(_messages(context)), "message"),
    ]
    if context["summary"]:
        facts.append("a summary")
    if context["pinned"]:
        facts.append(f"{len(context['pinned'])} pinned")
    if context["recalled"]:
        facts.append(f"{len(context['recalled'])} recalled")
    if context["degraded"]:
        facts.append(f"degraded ({', '.join(context['degraded'])})")
    if context["reply_to"]:
        facts.append(f"reply due to {context['reply_to']}")
    return harmless(" · ".join(facts))


def newest_message(context: Context) -> str:
    if not (messages := _messages(context)):
        return ""
    texts = list(_texts(messages[-1].get("content")))
    # Recall is the last block of the last message.
    if context["recalled"] and len(texts) > 1:
        texts.pop()
    return f"{messages[-1]['role']}: {one_line(texts[-1] if texts else '', 200)}"


def transcript(context: Context) -> Iterator[tuple[str, str]]:
    """Each block of the request, with its role."""
    request = context["request"]
    yield from (("system", harmless(text)) for text in _texts(request.get("system")))
    for message in _messages(context):
        for text in _texts(message.get("content")):
            yield message["role"], harmless(text)


def _messages(context: Context) -> list[dict[str, Any]]:
    """An item of the Responses API that is no message counts as one, of a single block."""
    request = context["request"]
    return [
        each
        if "role" in each
        else {"role": "tool" if "output" in each else "assistant", "content": [each]}
        for each in request.get("messages", request.get("input", []))
    ]


def _texts(content: str | list[dict[str, Any]] | None) -> Iterator[str]:
    if isinstance(content, str):
        yield content
        return
    for block in content or []:
        yield block["text"] if "text" in block else f"[{block['type']}]"
