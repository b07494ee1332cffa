"""Writes the block of recalled turns: dated, in time order, and within the tokens that are left."""

from bisect import bisect
from collections.abc import Iterator, Sequence

from msgspec import Struct

from pipeline.recall.index import Index, count_label_tokens
from pipeline.recall.lines import line_text, speaker_label
from pipeline.recall.ranking import Question, RecallSignals, rank
from pipeline.text.clipping import clip
from pipeline.text.quoting import quote
from pipeline.text.speakers import UNDATED
from pipeline.text.tokens import TokenCounter
from pipeline.turns.tokens import FRAME_TOKENS
from pipeline.turns.turn import Turn

_SOURCE = "earlier turns"
_EMPTY_BLOCK = quote(_SOURCE, "")
_LEAST_USEFUL_TOKENS = 12
# A turn longer than this, and than half of what is left, is clipped.
_ALWAYS_WHOLE_TOKENS = 100
# The names of the assistant and its tools are looked for in this many of the last turns.
_RECENT = 16


class Recall(Struct):
    block: str = ""
    turn_ids: Sequence[str] = ()
    tokens: int = 0


def recall(
    turns: Sequence[Turn],
    index: Index,
    question: Question,
    signals: RecallSignals,
    token_budget: int,
    count: TokenCounter,
) -> Recall:
    """`index` is of the first of `turns`: those that have left the window."""
    left = token_budget - count_label_tokens(_EMPTY_BLOCK, count) - FRAME_TOKENS
    if left < _LEAST_USEFUL_TOKENS:
        return Recall()
    line_tokens, corrections = index.line_tokens, index.corrections
    longest = max(left // 2, min(left, _ALWAYS_WHOLE_TOKENS))
    reserved = {turn.name for turn in turns[-_RECENT:] if turn.name and turn.role != "user"}
    chosen: list[int] = []
    for number in _ranked(turns, index, question, signals, left):
        needed = line_tokens[number]
        if not needed or left < needed <= longest:
            continue
        added, cost = [], 0
        for each in (number, *corrections.get(number, ())):
            if (place := bisect(chosen, each)) and chosen[place - 1] == each:
                continue
            turn = turns[each]
            cost += line_tokens[each] if line_tokens[each] < longest else longest
            cost += _date_tokens(turns, chosen, place, turn.day, count)
            if turn.role == "user" and turn.name in reserved:
                cost += _role_tokens(turn, count)
            chosen.insert(place, each)
            added.append(place)
        if cost > left:
            for place in reversed(added):
                del chosen[place]
        elif (left := left - cost) < _LEAST_USEFUL_TOKENS:
            break
    if not chosen:
        return Recall()
    in_order = [(turns[number], line_tokens[number]) for number in chosen]
    block = quote(_SOURCE, "\n".join(_lines(in_order, longest, reserved, count)))
    return Recall(block, [turn.id for turn, _ in in_order], token_budget - left)


def _date_tokens(
    turns: Sequence[Turn], chosen: list[int], place: int, day: str, count: TokenCounter
) -> int:
    """What a turn put at `place` adds in dates. One is written wherever the day changes."""
    before = turns[chosen[place - 1]].day if place else ""
    after = turns[chosen[place]].day if place < len(chosen) else None
    if day in (before, after):
        return 0
    tokens = count_label_tokens(day or UNDATED, count)
    return tokens + count_label_tokens(before or UNDATED, count) if before == after else tokens


def _role_tokens(turn: Turn, count: TokenCounter) -> int:
    """What it adds to say that a user who has the assistant's name is a user."""
    with_role, alone = speaker_label(turn, shared=True), speaker_label(turn)
    return count_label_tokens(with_role, count) - count_label_tokens(alone, count)


def _ranked(
    turns: Sequence[Turn],
    index: Index,
    question: Question,
    signals: RecallSignals,
    token_budget: int,
) -> list[int]:
    if (attention := signals.attention) is None:
        return rank(index, question, signals, token_budget)
    numbers = [number for number in range(len(index)) if turns[number].id in attention]
    return sorted(numbers, key=lambda number: -attention[turns[number].id])


def _lines(
    chosen: list[tuple[Turn, int]], longest: int, reserved: set[str], count: TokenCounter
) -> Iterator[str]:
    day = ""
    for turn, tokens in chosen:
        if turn.day != day:
            day = turn.day
            yield day or UNDATED
        text = line_text(turn)
        if tokens > longest:
            text = clip(text, longest - count_label_tokens(speaker_label(turn), count), count)
        shared = turn.role == "user" and turn.name in reserved
        yield f"{speaker_label(turn, shared=shared)} {text}"
