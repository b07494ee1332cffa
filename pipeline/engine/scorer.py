"""Runs the recall models on a question, off the event loop and within a deadline."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor

from pipeline.engine.signals import RecallQuery, ScoredQuestion, unscored
from pipeline.errors import SetupError
from pipeline.models.attention import AttentionRanker
from pipeline.models.embedder import Embedder
from pipeline.recall.ranking import RecallSignals, closeness
from pipeline.session.background import EMBEDDED_CHARACTERS
from pipeline.settings import Settings

logger = logging.getLogger(__name__)

_MOST_IN_FLIGHT = 8


class RecallScorer:
    """Every method is slow."""

    def __init__(self, settings: Settings, embedder: Embedder | None) -> None:
        self._embedder, self._keep = embedder, settings.attention_keep
        model = settings.attention_model
        self._ranker = AttentionRanker(model) if model else None

    def load(self) -> None:
        if self._embedder:
            self._embedder.embed(["warm"])
        if self._ranker:
            self._ranker.load()

    def score(self, query: RecallQuery) -> RecallSignals:
        text = query.question.text[:EMBEDDED_CHARACTERS]
        if self._ranker and query.candidates:
            texts = [turn.text[:EMBEDDED_CHARACTERS] for turn in query.candidates]
            ids = [turn.id for turn in query.candidates]
            scored = zip(ids, self._ranker.scores(text, texts), strict=True)
            best = sorted(scored, key=lambda pair: -pair[1])[: self._keep]
            return RecallSignals(attention=dict(best))
        assert self._embedder, "a query has vectors only where there is an embedder"
        vector = self._embedder.embed([text])[0]
        near = closeness(vector, query.vectors.without(query.in_window))
        return RecallSignals(vector, self._embedder.name, closeness=near)


class ScorerPool:
    """With no deadline a question waits for its turn, and for the models to load."""

    def __init__(self, scorer: RecallScorer, deadline_ms: int | None) -> None:
        self.loaded = False
        self._scorer = scorer
        self._deadline_s = None if deadline_ms is None else deadline_ms / 1000
        self._thread = ThreadPoolExecutor(1, "scorer")
        self._in_flight = 0

    async def load(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._scorer.load))
        self.loaded = True

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    @property
    def free_places(self) -> int:
        """More questions than this would only wait out their deadline."""
        if self._deadline_s is None:
            return _MOST_IN_FLIGHT
        return _MOST_IN_FLIGHT - self._in_flight if self.loaded else 0

    async def score(self, query: RecallQuery) -> ScoredQuestion:
        self._in_flight += 1
        try:
            async with asyncio.timeout(self._deadline_s):
                signals = await asyncio.wrap_future(self._thread.submit(self._scorer.score, query))
            return ScoredQuestion(query.question, signals, [])
        except TimeoutError:
            pass
        except SetupError:
            raise
        except Exception as error:
            logger.warning("A ranking model failed with %s.", type(error).__name__)
        finally:
            self._in_flight -= 1
        return unscored(query)
