"""Which blocks a turn of each role can hold."""

from pipeline.records.content import Block, Content
from pipeline.records.events import Role


def suited_to(role: Role, content: Content) -> Content:
    """With a note for each block that no provider takes from this role."""
    if isinstance(content, str):
        return content
    return tuple(
        part if isinstance(part, str) or _suits(role, part) else _note_for(part) for part in content
    )


def _suits(role: Role, block: Block) -> bool:
    if role == "assistant":
        return block.kind not in ("image", "file")
    # With no text to stand for it, it could leave a request without its last message.
    return bool(block.stand_in)


def _note_for(block: Block) -> Block:
    kind = "" if block.kind == "reasoning" else f"[{str((block.fields or {}).get('type'))[:40]}]"
    return Block("note", text=block.stand_in or kind)
