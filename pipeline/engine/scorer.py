"""Asks the models about a question, to improve on lexical recall."""

from typing import NamedTuple

from pipeline.models.attention import AttentionRanker
from pipeline.models.embedder import Embedder
from pipeline.recall.ranking import Question, RecallSignals, closeness, rank
from pipeline.recall.vectors import NO_VECTORS, Vectors
from pipeline.records.outbound import DegradedReason
from pipeline.session.background import EMBEDDED_CHARACTERS
from pipeline.session.recalling import index_of, question_of
from pipeline.session.state import Session
from pipeline.settings import Settings
from pipeline.turns.turn import Turn

_ATTENTION_CANDIDATES = 16
# About what that many turns take.
_ATTENTION_TOKEN_BUDGET = 600


class RecallQuery(NamedTuple):
    """Holds nothing that changes, so that another thread can read it."""

    question: Turn
    vectors: Vectors
    candidates: list[Turn]

    @property
    def degraded_reasons(self) -> list[DegradedReason]:
        """What a context lacks if it goes without the signals."""
        return ["attention"] if self.candidates else ["vectors"]


class RecallScorer:
    def __init__(self, settings: Settings, embedder: Embedder | None) -> None:
        self.enabled = settings.recall_deadline_ms > 0
        self._embedder = embedder
        self._keep = settings.attention_keep
        self._shortlist = max(_ATTENTION_CANDIDATES, 2 * self._keep)
        model = settings.attention_model
        self._ranker = AttentionRanker(model) if model else None

    def load(self) -> None:
        if self.enabled:
            if self._embedder:
                self._embedder.embed(["warm"])
            if self._ranker:
                self._ranker.load()

    def query(self, session: Session) -> RecallQuery | None:
        """None when no model could add anything to the session's next context."""
        question = question_of(session) if self.enabled else None
        if question is None or not question.turn.terms:
            return None
        comparable = self._embedder and session.head.vector_model == self._embedder.name
        vectors = session.vectors if comparable else NO_VECTORS
        candidates = self._candidates(session, question) if self._ranker else []
        return RecallQuery(question.turn, vectors, candidates) if vectors or candidates else None

    def score(self, query: RecallQuery) -> RecallSignals:
        """Slow: keep it off the event loop."""
        text = query.question.text[:EMBEDDED_CHARACTERS]
        if self._ranker and query.candidates:
            texts = [turn.text[:EMBEDDED_CHARACTERS] for turn in query.candidates]
            ids = [turn.id for turn in query.candidates]
            scored = zip(ids, self._ranker.scores(text, texts), strict=True)
            return RecallSignals(
                attention=dict(sorted(scored, key=lambda pair: -pair[1])[: self._keep])
            )
        assert self._embedder, "a query has vectors only if there is an embedder"
        vector = self._embedder.embed([text])[0]
        return RecallSignals(
            vector, self._embedder.name, closeness=closeness(vector, query.vectors)
        )

    def _candidates(self, session: Session, question: Question) -> list[Turn]:
        ranked = rank(index_of(session), question, RecallSignals(), _ATTENTION_TOKEN_BUDGET)
        return [session.turns[number] for number in sorted(ranked[: self._shortlist])]
