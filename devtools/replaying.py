"""Between a data set's turns and `replay`: records in, and the text of requests out."""

import json
from collections.abc import Iterator

from devtools.datasets import Record

TOKENIZER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_FIELDS = ("role", "content", "ts", "tool_calls", "tool_call_id")
_SHOWN = ("system", "messages", "content", "text", "tool_calls", "function", "name", "arguments")


def record_of(session_id: str, turn: Record) -> bytes:
    fields = {key: turn[key] for key in _FIELDS if key in turn}
    names = {"session_id": session_id, "turn_id": turn["id"], "name": turn.get("speaker")}
    return json.dumps(fields | names).encode()


def texts_of(part: object) -> Iterator[str]:
    """Every text that a request, in either format, puts before the model."""
    if isinstance(part, str):
        yield part
    elif isinstance(part, list):
        for each in part:
            yield from texts_of(each)
    elif isinstance(part, dict):
        yield from texts_of([part.get(key) for key in _SHOWN])
        if "input" in part:
            yield json.dumps(part["input"], ensure_ascii=False)
