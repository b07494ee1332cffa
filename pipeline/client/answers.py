"""Makes records of what a responder's handler returns."""

import hashlib
from collections.abc import Mapping
from typing import Any


def as_builtins(value: Any) -> Any:
    """Both providers' SDKs give pydantic models."""
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    raise TypeError(f"cannot send a value of type {type(value).__name__}")


def answer_records(answer: object, session_id: str, reply_to: str) -> list[dict[str, Any]]:
    """The ids depend on the answered turn alone, so the pipeline drops a second answer to it."""
    if answer is None:
        return []
    stem = hashlib.sha256(reply_to.encode()).hexdigest()[:20]
    parts = answer if isinstance(answer, list | tuple) else [answer]
    return [
        _message(part)
        | {"session_id": session_id, "reply_to": reply_to, "turn_id": f"reply-{stem}-{number}"}
        for number, part in enumerate(parts, 1)
    ]


def _message(part: object) -> dict[str, Any]:
    if isinstance(part, str):
        return {"role": "assistant", "content": part}
    fields = as_builtins(part)
    if "choices" in fields:
        return {**fields["choices"][0]["message"], "usage": fields.get("usage")}
    return {"role": "assistant", **fields}
