"""A lexical index of the turns that have left the window."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from pipeline.session.turn import Turn

# A posting is one integer: a term's hash, then the turn's number, then how often the term occurs.
_TURN_BITS, _FREQUENCY_BITS = 20, 3
_TERM_SHIFT = _TURN_BITS + _FREQUENCY_BITS
_TERM_MASK = (1 << (63 - _TERM_SHIFT)) - 1
_MOST_FREQUENT = (1 << _FREQUENCY_BITS) - 1

# BM25's usual constants.
_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75


def _no_integers() -> NDArray[np.int64]:
    return np.empty(0, np.int64)


@dataclass(frozen=True, slots=True)
class Index:
    """Turns are numbered from 0. It grows a batch at a time, as turns leave the window."""

    postings: NDArray[np.int64] = field(default_factory=_no_integers)
    # For each turn
    lengths: NDArray[np.int64] = field(default_factory=_no_integers)
    days: NDArray[np.int64] = field(default_factory=_no_integers)
    speakers: NDArray[np.int64] = field(default_factory=_no_integers)
    topics: NDArray[np.int64] = field(default_factory=_no_integers)
    # The names that `days` and `speakers` number
    day_numbers: dict[str, int] = field(default_factory=dict)
    speaker_numbers: dict[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lengths)

    def extended(self, turns: Sequence[Turn]) -> "Index":
        searched = [turn.terms if turn.worth_keeping else () for turn in turns]
        postings = [
            _key(term) | number << _FREQUENCY_BITS | min(times, _MOST_FREQUENT)
            for number, terms in enumerate(searched, len(self))
            for term, times in Counter(terms).items()
        ]
        days, speakers = self.day_numbers.copy(), self.speaker_numbers.copy()
        return Index(
            np.sort(_append(self.postings, sorted(postings)), kind="stable"),
            _append(self.lengths, [len(terms) for terms in searched]),
            _append(self.days, [days.setdefault(turn.day, len(days)) for turn in turns]),
            _append(self.speakers, [speakers.setdefault(t.name, len(speakers)) for t in turns]),
            _append(self.topics, [turn.topic for turn in turns]),
            days,
            speakers,
        )

    def scores(self, terms: Iterable[str]) -> NDArray[np.float64]:
        """Each turn's BM25 score."""
        keys = np.array([_key(term) for term in dict.fromkeys(terms)], np.int64)
        firsts = self.postings.searchsorted(keys)
        ends = self.postings.searchsorted(keys | (1 << _TERM_SHIFT) - 1)
        found = ends - firsts
        if not found.any():
            return np.zeros(len(self))
        spans = zip(firsts.tolist(), ends.tolist(), strict=True)
        hits = np.concatenate([self.postings[first:end] for first, end in spans if end > first])
        turns = hits >> _FREQUENCY_BITS & (1 << _TURN_BITS) - 1
        times = hits & _MOST_FREQUENT
        rarity = np.log1p((len(self) - found + 0.5) / (found + 0.5)).repeat(found)
        length = self.lengths[turns] * (len(self) / self.lengths.sum())
        damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * length)
        weights = rarity * times * (_SATURATION + 1) / (times + damping)
        return np.bincount(turns, weights, len(self)).astype(np.float64, copy=False)


def _key(term: str) -> int:
    return (hash(term) & _TERM_MASK) << _TERM_SHIFT


def _append(numbers: NDArray[np.int64], more: list[int]) -> NDArray[np.int64]:
    return np.concatenate([numbers, np.array(more, np.int64)])
