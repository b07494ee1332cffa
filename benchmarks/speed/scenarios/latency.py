"""From the moment that a turn is due to be sent until its context is read."""

from statistics import median

from benchmarks.speed.bench import Bench
from benchmarks.speed.contender import Contender, Peer, Relay
from benchmarks.speed.dialogue import Crowd
from benchmarks.speed.report import Result, Row
from benchmarks.speed.turnstream import LEXICAL, Turnstream

_RATE = 200
_HEATS = 5
_SLOW_S = 5
_SWAMPED_MS = 500


def against_peers(bench: Bench) -> Result:
    crowd, seconds = _crowd(bench), bench.scale(20, 5)
    # A p99 is at the mercy of whatever else the machine does, so this is the median of some heats.
    heats = [_heat(bench, crowd, seconds) for _ in range(bench.scale(_HEATS, 1))]
    figures = {
        name: {key: median(heat[name][key] for heat in heats) for key in ("p50_ms", "p99_ms")}
        for name in heats[0]
    }
    for peer in _peers(bench, heats[0]["api"]["mean_context_bytes"]).values():
        if peer.front not in figures:
            with peer:
                peer.remember(crowd)
                figures[peer.front] = peer.warm_and_measure(crowd, seconds, _RATE)

    faust, langchain = figures["faust_relay"]["p99_ms"], figures["langchain"]["p99_ms"]
    rows = []
    for key, author in (("api", "the API"), ("textrank", "TextRank")):
        p50, p99 = figures[key]["p50_ms"], figures[key]["p99_ms"]
        ratios = [heat[key]["p99_ms"] / heat["faust_relay"]["p99_ms"] for heat in heats]
        spread = f"{min(ratios):.1f} to {max(ratios):.1f} in single heats"
        rows += [
            Row(
                f"Turn-to-context p99, {crowd.history}-turn sessions, summaries by {author}",
                f"{p99:.1f} ms: {p99 / faust:.2f} times stock Faust's ({spread})",
                "2 times at most",
                p99 <= 2 * faust,
            ),
            Row(
                "The same, against the LangChain consumer",
                f"{abs(1 - p99 / langchain):.1%} {'below' if p99 < langchain else 'above'}",
                "40% below",
                p99 <= 0.6 * langchain,
            ),
            Row("Its p99 minus its p50", f"{p99 - p50:.1f} ms", "aim 5 ms", p99 - p50 <= 5),
        ]
    for name, peer in _peers(bench, 0).items():
        p50, p99 = figures[peer.front]["p50_ms"], figures[peer.front]["p99_ms"]
        rows.append(Row(f"{name} at the same load, p50 and p99", f"{p50:.1f} and {p99:.1f} ms"))
    return Result(rows, {"heats": heats, **figures})


def _heat(bench: Bench, crowd: Crowd, seconds: int) -> dict[str, dict[str, float]]:
    with Turnstream(bench, **LEXICAL) as turnstream:
        turnstream.remember(crowd)
        figures = {"api": turnstream.warm_and_measure(crowd, seconds, _RATE)}
        turnstream.use_textrank()
        figures["textrank"] = turnstream.warm_and_measure(crowd, seconds, _RATE)
    with Relay(bench, "faust_relay", round(figures["api"]["mean_context_bytes"])) as relay:
        return figures | {relay.front: relay.warm_and_measure(crowd, seconds, _RATE)}


def with_slow_summaries(bench: Bench) -> Result:
    crowd, seconds = _crowd(bench), bench.scale(20, 6)
    with Turnstream(bench, **LEXICAL) as turnstream:
        turnstream.remember(crowd)
        prompt = turnstream.warm_and_measure(crowd, seconds, _RATE)
        turnstream.api.delay_s = _SLOW_S
        turnstream.send(crowd, _SLOW_S * _RATE, _RATE)
        with turnstream.profiled("slow"):
            slow = turnstream.send(crowd, seconds * _RATE, _RATE).summary()
    before, after = prompt["p99_ms"], slow["p99_ms"]
    row = Row(
        f"Turn-to-context p99 while every summary takes {_SLOW_S} s",
        f"{after:.1f} ms against {before:.1f} ms with no delay: {after / before - 1:+.0%}",
        "within 20%",
        after <= 1.2 * before,
    )
    return Result([row], {"prompt": prompt, "slow": slow})


def against_load(bench: Bench) -> Result:
    """Points for the chart. The `throughput` scenario adds those of the contenders with vectors."""
    crowd = bench.crowd("curve", 100, bench.scale(200, 30))
    rates = bench.scale((50, 100, 200, 400, 800, 1600, 3200), (100, 400))
    with Turnstream(bench, **LEXICAL) as turnstream:
        curves = {"Turnstream, lexical only": _curve(turnstream, crowd, rates)}
    record_bytes = curves["Turnstream, lexical only"][0]["mean_context_bytes"]
    for name, peer in _peers(bench, record_bytes).items():
        with peer:
            curves[name] = _curve(peer, crowd, rates)
    return Result([], {"curves": curves})


def _crowd(bench: Bench) -> Crowd:
    return bench.crowd("latency", 100, bench.scale(500, 30))


def _peers(bench: Bench, record_bytes: float) -> dict[str, Peer]:
    return {
        "Stock Faust agent": Relay(bench, "faust_relay", round(record_bytes)),
        "Plain aiokafka loop": Relay(bench, "aiokafka_relay", round(record_bytes)),
        "LangChain consumer": Peer(bench, "langchain", budget=LEXICAL["budget"]),
    }


def _curve(contender: Contender, crowd: Crowd, rates: tuple[int, ...]) -> list[dict[str, float]]:
    contender.remember(crowd)
    contender.send(crowd, 2 * crowd.sessions, 200)
    points = []
    for rate in rates:
        count = contender.bench.scale(max(3 * rate, 400), 2 * rate)
        points.append({"rate": rate, **contender.measure(crowd, count, rate)})
        if points[-1]["p50_ms"] > _SWAMPED_MS:
            break
    return points
