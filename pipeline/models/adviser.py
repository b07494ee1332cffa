"""Asks the models about a question, to improve on lexical recall."""

from typing import NamedTuple

from pipeline.context.ranking import Hints, rank
from pipeline.context.recall import question_of
from pipeline.models.attention import AttentionRanker
from pipeline.models.embedder import Embedder
from pipeline.records.outbound import Shortfall
from pipeline.session.background import EMBEDDED_CHARACTERS
from pipeline.session.placement import due
from pipeline.session.state import Session
from pipeline.session.turn import Turn
from pipeline.settings import Settings

_ATTENTION_CANDIDATES = 16


class Query(NamedTuple):
    """Holds nothing that changes, so that another thread can read it."""

    question: Turn
    wants_vector: bool
    candidates: list[Turn]

    @property
    def shortfalls(self) -> list[Shortfall]:
        """What a context lacks if it goes without the advice."""
        lacks: list[Shortfall] = ["vectors"] if self.wants_vector else []
        return [*lacks, "attention"] if self.candidates else lacks


class Adviser:
    def __init__(self, settings: Settings, embedder: Embedder) -> None:
        self.enabled = settings.recall_deadline_ms > 0
        self._embedder = embedder
        self._keep = settings.attention_keep
        model = settings.attention_model
        self._ranker = AttentionRanker(model) if model else None

    def load(self) -> None:
        if self.enabled:
            self._embedder.embed(["warm"])
            if self._ranker:
                self._ranker.load()

    def query(self, session: Session) -> Query | None:
        """None when no model could add anything to the session's next context."""
        question = question_of(session) if self.enabled and due(session) else None
        if question is None or not question.terms:
            return None
        wants_vector = bool(session.vectors) and session.head.vector_model == self._embedder.name
        ranked = rank(session, question, Hints())[:_ATTENTION_CANDIDATES] if self._ranker else []
        candidates = [session.turns[number] for number in sorted(ranked)]
        return Query(question, wants_vector, candidates) if wants_vector or candidates else None

    def advise(self, query: Query) -> Hints:
        """Slow: keep it off the event loop."""
        text = query.question.text[:EMBEDDED_CHARACTERS]
        vector = self._embedder.embed([text])[0] if query.wants_vector else None
        attention = None
        if self._ranker and query.candidates:
            texts = [turn.text[:EMBEDDED_CHARACTERS] for turn in query.candidates]
            ids = [turn.id for turn in query.candidates]
            scored = zip(ids, self._ranker.scores(text, texts), strict=True)
            attention = dict(sorted(scored, key=lambda pair: -pair[1])[: self._keep])
        return Hints(vector, self._embedder.name, attention)
