"""Timed inside one process, with no server."""

import gc
import time

import numpy as np

from benchmarks.embedding import ROUNDS, sample, timed
from benchmarks.speed.bench import Bench
from benchmarks.speed.dialogue import Turn
from benchmarks.speed.report import Result, Row
from benchmarks.speed.summaries import excerpt
from benchmarks.speed.turnstream import LEXICAL
from pipeline.context.build import publish
from pipeline.decoding import decode
from pipeline.engine.cache import CachedSession
from pipeline.engine.config import engine_config
from pipeline.engine.inputs import InboundRecord
from pipeline.engine.step import BatchContext, step
from pipeline.models.embedder import Embedder
from pipeline.models.hub import sentence_transformer
from pipeline.records.events import Origin
from pipeline.records.jobs import SummaryResult
from pipeline.session.state import Session


def building(bench: Bench) -> Result:
    """Recall, rendering and encoding. Sessions take turns, so none stays in the CPU's cache."""
    crowd = bench.crowd("build", bench.scale(100, 20), 200)
    config = engine_config(bench.settings.model_copy(update=LEXICAL))
    sessions = {each: Session(each, config) for each in crowd.session_ids}
    for turn in crowd.past():
        _apply(sessions[turn.session_id], turn)
    times_ms: dict[str, list[float]] = {"user": [], "assistant": []}
    gc.disable()  # The sessions role all but does the same.
    for index, turn in enumerate(crowd.live(0, 60 * crowd.sessions)):
        _apply(sessions[turn.session_id], turn)
        started = time.perf_counter()
        publish(sessions[turn.session_id])
        if index >= 2 * crowd.sessions:
            times_ms[turn.role].append(1000 * (time.perf_counter() - started))
    gc.enable()

    rows, figures = [], {}
    for what, times in (
        ("any turn", times_ms["user"] + times_ms["assistant"]),
        ("a user's turn, so with recall", times_ms["user"]),
    ):
        p50, p99 = np.percentile(times, [50, 99])
        figures[what] = {"p50_ms": p50, "p99_ms": p99}
        figure, met = f"{p50:.2f} and {p99:.2f} ms", p50 <= 0.3 and p99 <= 1
        rows.append(Row(f"Building a context, p50 and p99: {what}", figure, "0.3 and 1 ms", met))
    return Result(rows, figures)


def _apply(session: Session, turn: Turn) -> None:
    cached, batch = (
        CachedSession(session, is_saved=True),
        BatchContext(time.time(), {}, lambda: False),
    )
    record = InboundRecord(decode(turn.encoded()), Origin(0, turn.position, batch.now))
    for job in step(cached, [record], batch).jobs:
        text = excerpt(job.previous, [line.text for line in job.lines], job.size)
        result = SummaryResult(session.id, job.revision, job.through, text, author="", seconds=0)
        step(cached, [result], batch)


def embedding(bench: Bench) -> Result:
    ours = Embedder(bench.settings.embedding_model, cache_size=0).embed
    model = sentence_transformer(bench.settings.embedding_model, device=None)

    def stock(texts: list[str]) -> np.ndarray:
        return model.encode(texts, normalize_embeddings=True)

    for encode in (stock, ours):
        encode(["Warm up."] * 4)
    rows, figures = [], {}
    for what, batch, roles in (
        ("a question", 1, ("user",)),
        ("a batch of 32", 32, ("user", "assistant")),
    ):
        count = bench.scale(192, 32)
        texts = [text for code in ("en", "zh") for text in sample(bench.folder, code, count, roles)]
        seconds, cosines = np.zeros((2, 2)), []
        for part in (texts[offset::ROUNDS] for offset in range(ROUNDS)):
            expected, stock_seconds = timed(stock, part, batch)
            actual, our_seconds = timed(ours, part, batch)
            seconds += [stock_seconds, our_seconds]
            cosines += list((expected * actual).sum(axis=1))
        (stock_ms, stock_cpu_ms), (our_ms, our_cpu_ms) = 1000 * seconds / len(texts)
        figures[what] = {"stock_ms": stock_ms, "our_ms": our_ms, "least_cosine": min(cosines)}
        figure = (
            f"{our_ms:.1f} ms a text: {stock_ms / our_ms:.1f} times stock's speed "
            f"({stock_cpu_ms / our_cpu_ms:.1f} by CPU); cosine {np.mean(cosines):.4f}, "
            f"least {min(cosines):.4f}"
        )
        met = stock_ms >= 3 * our_ms and min(cosines) >= 0.99
        rows.append(Row(f"Embedding {what}", figure, "3 times, at cosine 0.99", met))
    return Result(rows, figures)
