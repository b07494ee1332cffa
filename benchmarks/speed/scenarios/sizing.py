"""What a turn and a session cost, over the whole life of 100-round sessions."""

import tracemalloc

from benchmarks.speed.bench import Bench
from benchmarks.speed.dialogue import Crowd
from benchmarks.speed.report import Result, Row, size
from benchmarks.speed.turnstream import LEXICAL, Turnstream
from pipeline.cli.sql import run_query
from pipeline.context.build import build
from pipeline.engine.config import engine_config
from pipeline.models.embedder import Embedder
from pipeline.session.cells import load

# The last is a question, so that each session has its search index.
_TURNS = 201
_ON_DISK = "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table LIKE '%_rows'"


def costs(bench: Bench) -> Result:
    figures = {}
    for name, changes, sessions, rate in (
        ("lexical", LEXICAL, bench.scale(40, 4), 200),
        ("default", {}, bench.scale(20, 2), bench.scale(75, 50)),
    ):
        crowd = bench.crowd(name, sessions, 0, staggered=False)
        with Turnstream(bench, **changes) as turnstream:
            figures[name] = _costs_of(turnstream, crowd, rate)

    vector_bytes = Embedder(bench.settings.embedding_model).embed(["Any text."]).nbytes
    turns = crowd.live(0, crowd.sessions * _TURNS)
    full = sum(len(turn.encoded()) + vector_bytes for turn in turns) / crowd.sessions
    rows = [
        Row(
            f"An idle 100-round session in {tier}, default settings",
            f"{size(held)}: {held / full:.0%} of its records and float32 vectors, {size(full)}",
            "aim 70% at most",
            held <= 0.7 * full,
        )
        for tier in ("L1", "Redis")
        for held in [figures["default"][f"{tier.lower()}_per_session"]]
    ]
    return Result(rows, figures | {"full_history_bytes": full})


def _costs_of(turnstream: Turnstream, crowd: Crowd, rate: int) -> dict[str, float]:
    bench, settings, count = turnstream.bench, turnstream.settings, crowd.sessions * _TURNS
    figures = turnstream.measure(crowd, count, rate)
    keys = turnstream.keys_of(crowd)
    segments = bench.stack.kafka.directory.glob(f"data/{settings.namespace}.*/*.log")
    _, ((on_disk,),) = run_query(settings, _ON_DISK)
    return figures | {
        "rate": rate,
        "turns_per_session": _TURNS,
        "turns_per_summary": count / turnstream.api.written,
        "l1_per_session": _bytes_in_memory(turnstream, crowd) / len(keys),
        "l1_estimate_per_session": turnstream.metrics()["l1_bytes"] / len(keys),
        "redis_per_session": sum(bench.redis.memory_usage(key, 0) for key in keys) / len(keys),
        "kafka_bytes": sum(segment.stat().st_size for segment in segments) / count,
        "clickhouse_bytes": on_disk / count,
    }


def _bytes_in_memory(turnstream: Turnstream, crowd: Crowd) -> int:
    """Traced here, on copies loaded from Redis: the worker's own gauge is an estimate."""
    config = engine_config(turnstream.settings)
    stored = [turnstream.bench.redis.hgetall(key) for key in turnstream.keys_of(crowd)]

    def loaded() -> list:
        sessions = [
            load(session_id, config, {name.decode(): cell for name, cell in cells.items()})
            for session_id, cells in zip(crowd.session_ids, stored, strict=True)
        ]
        for session in sessions:
            build(session)
        return sessions

    loaded()  # Fills the caches that all sessions share.
    tracemalloc.start()
    sessions = loaded()
    traced, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del sessions
    return traced
