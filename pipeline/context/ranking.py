"""Orders the turns that have left the window by how much they bear on a question."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.session.index import Index
from pipeline.session.state import Session
from pipeline.session.turn import Turn

Scores = NDArray[np.float64]

_MOST_TERMS = 256
_MOST_CANDIDATES = 400
# What a turn passes to those around it: an answer seldom repeats its question's words.
_SPREAD = np.array([0.15, 0.35, 1.0, 0.45, 0.2])
_SAME_DAY = 0.3
_NAMED_SPEAKER = 1.5
_VECTOR_WEIGHT = 0.6
# With no word in common, a turn must be this close in meaning to bear on the question at all.
_RELATED = 0.5
_WEAKEST_SHARE_OF_BEST = 0.1


class Hints(NamedTuple):
    """What the models made of the question, if they answered in time."""

    vector: NDArray[np.float32] | None = None
    vector_model: str = ""
    # By turn id. Given these, only the turns named are recalled.
    attention: dict[str, float] | None = None


def index_of(session: Session) -> Index:
    index = session.index or Index()
    if missing := session.between(session.head.base + len(index), session.head.start):
        index = session.index = index.extended(missing)
    return index


def rank(session: Session, question: Turn, hints: Hints) -> list[int]:
    """Indexes into `session.turns`, best first. Empty when nothing bears on the question."""
    index = index_of(session)
    if not len(index) or not question.terms:
        return []
    scores = index.scores(question.terms[-_MOST_TERMS:])
    if (best := scores.max()) > 0:
        scores /= best
    if hints.vector is not None and hints.vector_model == session.head.vector_model:
        similarity = _similarities(session, len(index), hints.vector)
        if best > 0 or similarity.max() >= _RELATED:
            above = np.maximum(similarity - np.median(similarity), 0)
            scores += _VECTOR_WEIGHT * (above / max(above.max(), 1e-9)) ** 2
    scores = _in_context(scores, index, question)
    if (resumed := _resumed_topic(session)) is not None:
        scores += (index.topics == resumed) * max(scores.max(), 1) * 0.5
    strong = np.flatnonzero(scores > scores.max() * _WEAKEST_SHARE_OF_BEST)[::-1]
    ranked = strong[np.argsort(-scores[strong], kind="stable")[:_MOST_CANDIDATES]]
    return ranked.tolist()  # type: ignore[no-any-return]


def _similarities(session: Session, turns: int, vector: NDArray[np.float32]) -> Scores:
    blank = bytes(len(vector))
    rows = b"".join([session.vectors.get(turn.arrival, blank) for turn in session.turns[:turns]])
    matrix = np.frombuffer(rows, np.int8).reshape(turns, -1).astype(np.float32)
    lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    return np.asarray(matrix @ vector / np.maximum(lengths, 1), np.float64)


def _in_context(scores: Scores, index: Index, question: Turn) -> Scores:
    spread = np.convolve(scores, _SPREAD)[2:-2]
    if len(index.day_numbers) > 1:
        best_of_day = np.zeros(len(index.day_numbers))
        np.maximum.at(best_of_day, index.days, scores)
        spread += _SAME_DAY * best_of_day[index.days]
    for name, number in index.speaker_numbers.items():
        if name and name in question.text:
            spread[index.speakers == number] *= _NAMED_SPEAKER
    return spread


def _resumed_topic(session: Session) -> int | None:
    topic = session.turns[-1].topic
    ring = session.between(session.head.start)
    return next((t.resumes for t in ring if t.topic == topic and t.resumes is not None), None)
