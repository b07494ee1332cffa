"""Chooses which of the tagger's suspects to delete.

The tagger only proposes. A span goes whole or not at all, and only if it has one of the shapes in
`shapes.py`, so a wrong score cannot take out an arbitrary word.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby

from pipeline.speech.shapes import Shape, shape_of
from pipeline.speech.tokens import Token

# The mean score at which a span goes: the more that a mistake would lose, the higher.
_SCORE_NEEDED = {
    Shape.REPEAT: 0.6,
    Shape.SET_OFF_FILLER: 0.6,
    Shape.RESTART: 0.6,
    Shape.CORRECTION: 0.7,
    Shape.REWORDING: 0.8,
    Shape.RETRACTION: 0.9,
    Shape.INLINE_FILLER: 0.95,
}
_SUSPECT = 0.2
_LIKELY = 0.5
_LONGEST_SPAN = 24
_TRIES = 8


def mark_repairs(tokens: list[Token], scores: Sequence[float]) -> None:
    """`scores` has one probability for each of `tokens`."""
    # From the right, so that each span is compared with what will really follow it.
    for start, end in reversed(list(_suspect_runs(scores))):
        _mark_best(tokens, scores, start, end)


def _suspect_runs(scores: Sequence[float]) -> Iterator[tuple[int, int]]:
    start = 0
    for suspect, run in groupby(score > _SUSPECT for score in scores):
        end = start + len(list(run))
        if suspect:
            for piece in range(start, end, _LONGEST_SPAN):
                yield piece, min(end, piece + _LONGEST_SPAN)
        start = end


def _mark_best(tokens: list[Token], scores: Sequence[float], low: int, high: int) -> None:
    if max(scores[low:high], default=0) <= _LIKELY:
        return
    gains = [0.0, *accumulate(score - _LIKELY for score in scores[low:high])]
    spans = [
        (gain, low + start, low + end)
        for end in range(len(gains))
        for start in range(end)
        if (gain := gains[end] - gains[start]) > 0
    ]
    for gain, start, end in sorted(spans, reverse=True)[:_TRIES]:
        span = tokens[start:end]
        shape = shape_of(tokens[max(0, start - 2) : start], span, _sentence(tokens, end))
        if shape and _LIKELY + gain / len(span) >= _SCORE_NEEDED[shape]:
            for token in span:
                token.deleted = True
                token.is_filler = shape in (Shape.SET_OFF_FILLER, Shape.INLINE_FILLER)
            _mark_best(tokens, scores, end, high)
            _mark_best(tokens, scores, low, start)
            return


def _sentence(tokens: list[Token], start: int) -> list[Token]:
    rest = []
    for token in tokens[start : start + 2 * _LONGEST_SPAN]:
        if not token.deleted:
            rest.append(token)
            if token.ends_sentence:
                break
    return rest
