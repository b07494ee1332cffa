"""Chooses which of the tagger's suspects to delete.

The tagger only proposes. A span goes whole or not at all, and only if it has one of the shapes in
`shapes.py`, so a wrong score cannot take out an arbitrary word.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby

from pipeline.speech.cleaning.shapes import Shape, is_negation, shape_of
from pipeline.speech.tokens import Token

# The mean score at which a span goes: the more that a mistake would lose, the higher.
_SCORE_NEEDED = {
    Shape.REPEAT: 0.4,
    Shape.SET_OFF_FILLER: 0.6,
    Shape.INTERJECTION: 0.5,
    Shape.RESTART: 0.4,
    Shape.CORRECTION: 0.7,
    Shape.ECHO: 0.8,
    Shape.RETRACTION: 0.9,
    Shape.INLINE_FILLER: 0.98,
}
_LEAST_NEEDED = min(_SCORE_NEEDED.values())
# A comma after one of these may part two clauses, so it outlives them.
_LIKE_FILLERS = (Shape.SET_OFF_FILLER, Shape.INLINE_FILLER, Shape.INTERJECTION, Shape.ECHO)
_SUSPECT = 0.1
_LIKELY = 0.3
_LONGEST_SPAN = 24
_TRIES = 8


def has_suspects(scores: Sequence[float]) -> bool:
    return max(scores, default=0) >= _LEAST_NEEDED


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
    if not has_suspects(scores[low:high]):
        return
    gains = [0.0, *accumulate(score - _LIKELY for score in scores[low:high])]
    spans = [
        (gain, low + start, low + end)
        for end in range(len(gains))
        for start in range(end)
        if (gain := gains[end] - gains[start]) > 0
    ]
    for gain, start, end in sorted(spans, reverse=True)[:_TRIES]:
        span, score = tokens[start:end], _LIKELY + gain / (end - start)
        if score < _LEAST_NEEDED:
            continue
        shape = shape_of(tokens[start - 1] if start else None, span, _sentence(tokens, end))
        if shape in (Shape.CORRECTION, Shape.RETRACTION) and _is_negated(tokens, start):
            continue
        if shape and score >= _SCORE_NEEDED[shape]:
            for token in span:
                token.deleted = True
                token.is_filler = shape in _LIKE_FILLERS
            _mark_best(tokens, scores, end, high)
            _mark_best(tokens, scores, low, start)
            return


def _is_negated(tokens: list[Token], start: int) -> bool:
    """In "I don't want the red one, no, the blue one", the "no" may be agreeing."""
    return any(is_negation(token.key) for token in tokens[max(0, start - 3) : start])


def _sentence(tokens: list[Token], start: int) -> list[Token]:
    rest = []
    for token in tokens[start : start + 2 * _LONGEST_SPAN]:
        if not token.deleted:
            rest.append(token)
            if token.ends_sentence:
                break
    return rest
