"""Writes the block of recalled turns: dated, in time order, and within the tokens that are left."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from pipeline.recall.index import Index, count_label_tokens, speaker_label
from pipeline.recall.ranking import Question, RecallSignals, rank
from pipeline.text.clipping import clip
from pipeline.text.quoting import escape, quote
from pipeline.text.tokens import TokenCounter
from pipeline.turns.tokens import FRAME_TOKENS
from pipeline.turns.turn import Turn

_SOURCE = "earlier turns"
_EMPTY_BLOCK = quote(_SOURCE, "")
_LEAST_USEFUL_TOKENS = 12
# A turn longer than this, and than half of what is left, is clipped.
_ALWAYS_WHOLE_TOKENS = 100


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
    chosen: set[int] = set()
    days = {""}
    for number in _ranked(turns, index, question, signals, left):
        needed = line_tokens[number]
        if not needed or left < needed <= longest or number in chosen:
            continue
        group, new_days, cost = {number}, set(), 0
        if number in corrections:
            group = group.union(corrections[number]) - chosen
        for each in group:
            cost += line_tokens[each] if line_tokens[each] < longest else longest
            if (day := turns[each].day) not in days and day not in new_days:
                new_days.add(day)
                cost += count_label_tokens(day, count)
        if cost <= left:
            left -= cost
            days |= new_days
            chosen |= group
            if left < _LEAST_USEFUL_TOKENS:
                break
    if not chosen:
        return Recall()
    in_order = [(turns[number], line_tokens[number]) for number in sorted(chosen)]
    block = quote(_SOURCE, "\n".join(_lines(in_order, longest, count)))
    return Recall(block, [turn.id for turn, _ in in_order], token_budget - left)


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


def _lines(chosen: list[tuple[Turn, int]], longest: int, count: TokenCounter) -> Iterator[str]:
    days = {""}
    for turn, tokens in chosen:
        if turn.day not in days:
            days.add(turn.day)
            yield turn.day
        label, text = speaker_label(turn), turn.text
        if tokens > longest:
            text = clip(escape(text), longest - count_label_tokens(label, count), count)
        yield f"{label} {text}"
