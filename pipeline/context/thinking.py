"""Anthropic binds thinking to all that came before it, and refuses it once that has changed."""

from msgspec.structs import replace

from pipeline.providers import anthropic
from pipeline.records.content import is_reasoning, parts_of
from pipeline.session.asked import checksum_after
from pipeline.text.tokens import TokenCounter
from pipeline.turns.tokens import count_turn_tokens
from pipeline.turns.turn import Turn


def is_bound(turn: Turn) -> bool:
    return any(is_reasoning(block) and block.format == anthropic.FORMAT for block in turn.blocks())


def without_reasoning(turn: Turn, count: TokenCounter) -> Turn:
    kept = tuple(part for part in parts_of(turn.content) if not is_reasoning(part))
    turn = replace(turn, content=kept or "")
    return replace(turn, tokens=count_turn_tokens(turn, count))


def without_stale_thinking(
    turns: list[Turn], checksum: int, count: TokenCounter, *, is_whole: bool
) -> list[Turn]:
    """`checksum` is of what precedes the turns.

    Thinking that came from no request of ours holds only while the history `is_whole`.
    """
    kept = []
    for turn in turns:
        holds = is_whole if turn.bound_to is None else turn.bound_to == checksum
        is_whole = is_whole and turn.original is None
        if not holds and is_bound(turn):
            turn, is_whole = without_reasoning(turn, count), False
        kept.append(turn)
        checksum = checksum_after(checksum, [turn])
    return kept
