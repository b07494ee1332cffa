"""A million live sessions, calculated from the costs that the `sizing` scenario measured."""

import math
from typing import Any

from benchmarks.speed.report import markdown, size
from pipeline.engine.cache import CACHE_SHARE

_SESSIONS = 1_000_000
_SECONDS_PER_TURN = 30
_TURNS_HELD = 40
_BUSY = 0.6
_TURNS_PER_S = _SESSIONS / _SECONDS_PER_TURN

_ASSUMPTIONS = f"""\
Calculated, not measured: {_SESSIONS:,} live sessions that hold {_TURNS_HELD} turns on average and
add one every {_SECONDS_PER_TURN} s, so {_TURNS_PER_S:,.0f} turns/s. Claude writes the summaries. \
A worker is one core, {_BUSY:.0%} busy."""


def sizing_guide(figures: dict[str, Any]) -> str:
    columns = [figures["lexical"], figures["default"]]
    return "\n\n".join(
        [
            _side_by_side("Measured", [_costs(each) for each in columns]),
            _ASSUMPTIONS,
            _side_by_side("Calculated", [_needs(each) for each in columns]),
        ]
    )


def _side_by_side(title: str, columns: list[dict[str, str]]) -> str:
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    return markdown((title, "Lexical only", "Default settings"), rows)


def _costs(cost: dict[str, float]) -> dict[str, str]:
    processes = ("sessions", "enrich", "archive", "redis", "kafka")
    return {
        "Load": f"{cost['rate']:g} turns/s",
        **{f"CPU per turn: {name}": f"{cost[f'{name}_cpu_ms']:.2f} ms" for name in processes},
        "A 100-round session in L1": size(cost["l1_per_session"]),
        "The same in Redis": size(cost["redis_per_session"]),
        "Sent to Redis per turn": size(cost["redis_bytes"]),
        "Written to Kafka per turn": size(cost["kafka_bytes"]),
        "On ClickHouse's disk per turn": size(cost["clickhouse_bytes"]),
        "Turns per summary": f"{cost['turns_per_summary']:.0f}",
    }


def _needs(cost: dict[str, float]) -> dict[str, str]:
    def cores(name: str) -> int:
        return math.ceil(_TURNS_PER_S * cost[f"{name}_cpu_ms"] / 1000 / _BUSY)

    roles = {role: cores(role) for role in ("sessions", "enrich", "archive")}
    held = _SESSIONS * _TURNS_HELD / cost["turns_per_session"]
    l1_bytes = held * cost["l1_estimate_per_session"] / CACHE_SHARE
    return {
        **{f"Workers: {role}": f"{count:,}" for role, count in roles.items()},
        "Partitions, at least one a worker": f"{2 ** math.ceil(math.log2(max(roles.values()))):,}",
        "`--l1-mb` to hold every session": f"{math.ceil(l1_bytes / roles['sessions'] / 2**20):,}",
        "Redis memory": size(held * cost["redis_per_session"]),
        "Redis cores, at one a server": f"{cores('redis'):,}",
        "Sent to Redis per second": size(_TURNS_PER_S * cost["redis_bytes"]),
        "Written to Kafka per second, before replicas": size(_TURNS_PER_S * cost["kafka_bytes"]),
        "ClickHouse disk per day": size(_TURNS_PER_S * 86_400 * cost["clickhouse_bytes"]),
        "Summaries per second": f"{_TURNS_PER_S / cost['turns_per_summary']:,.0f}",
    }
