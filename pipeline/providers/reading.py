"""Reads a message's content, in which the providers' blocks may be mixed."""

from pipeline.errors import InvalidRecord
from pipeline.providers import anthropic, openai
from pipeline.providers.fields import read_text
from pipeline.providers.message import Part
from pipeline.records import limits
from pipeline.records.content import Body, Image, ToolCall, ToolResult, plain


def read_body(content: object, field: str = "content") -> Body:
    if content is None or isinstance(content, str):
        return Body(content or "")
    if not isinstance(content, list):
        raise InvalidRecord("expected text or a list of blocks", field)
    if len(content) > limits.BLOCKS:
        raise InvalidRecord(f"more than {limits.BLOCKS:,} blocks", field)
    parts: list[str | Image] = []
    calls: list[ToolCall] = []
    results: list[ToolResult] = []
    for index, block in enumerate(content):
        item = _read_block(block, f"{field}[{index}]")
        if isinstance(item, ToolCall):
            calls.append(item)
        elif isinstance(item, ToolResult):
            results.append(item)
        elif isinstance(item, Image) or item.strip():
            parts.append(item)
    has_image = any(isinstance(part, Image) for part in parts)
    return Body(tuple(parts) if has_image else plain(tuple(parts)), tuple(calls), tuple(results))


def _read_block(block: object, field: str) -> Part:
    if isinstance(block, str):
        return block
    if not isinstance(block, dict):
        raise InvalidRecord("expected a block", field)
    kind = read_text(block, "type", field)
    part = anthropic.read_block(kind, block, field, read_body)
    if part is None:
        part = openai.read_block(kind, block, field)
    return f"[{kind[:40]}]" if part is None else part
