"""The highest rate at which nothing falls behind, with default settings."""

import time

import numpy as np

from benchmarks.speed.bench import Bench
from benchmarks.speed.contender import Contender, Peer
from benchmarks.speed.dialogue import Crowd
from benchmarks.speed.report import Result, Row
from benchmarks.speed.turnstream import Turnstream

_FIRST_RATE = 25
# Work may pile up by this share of the load, which is about the noise in the estimate.
_TOLERATED_GROWTH = 0.05
_SAMPLE_S = 0.25
_SWING_TURNS = 8
# Several compactions of each session. Within one, a filling window looks like a backlog.
_STEP_TURNS = 48
_FEW = 0.05


def sustained(bench: Bench) -> Result:
    # Long enough that LlamaIndex, too, has moved turns into its vector block.
    crowd = bench.crowd("throughput", bench.scale(28, 8), bench.scale(140, 40))
    with Turnstream(bench) as turnstream:
        turnstream.remember(crowd)
        turnstream.use_textrank()
        steps = _search(turnstream, crowd)
    peer_steps, capacity = [], {}
    for variant in ("stock", "int8"):
        with Peer(bench, "llamaindex", variant) as peer:
            peer.remember(crowd)
            # It has no background work, so it sustains whatever rate it clears a backlog at.
            capacity[variant] = peer.measure(crowd, bench.scale(400, 48))["turns_per_s"]
            if variant == "stock":
                rates = (round(share * capacity[variant], 1) for share in (0.3, 0.6, 0.9))
                peer_steps = [_step(peer, crowd, rate, bench.scale(6, 2)) for rate in rates]

    best = max((s for s in steps if s["kept_up"]), key=lambda s: s["rate"], default=None)
    rate, stock = best["rate"] if best else 0, capacity["stock"]
    rows = [
        Row(
            "Sustained turns/s, all roles, default settings",
            f"{rate:.0f}: {rate / stock:.1f} times LlamaIndex's {stock:.0f}",
            "3 times",
            rate >= 3 * stock,
        ),
        Row(
            "The same, when LlamaIndex is lent our int8 model",
            f"{rate / capacity['int8']:.1f} times its {capacity['int8']:.0f}",
        ),
    ]
    if best:
        late = _without_vector(best)
        figure = f"{best['p99_ms']:.0f} ms; {late:.0%} of questions went without their vector"
        rows.append(Row("Turn-to-context p99 at that rate", figure))
    # Under load Turnstream drops the question's vector rather than fall behind. LlamaIndex cannot.
    whole = [s["rate"] for s in steps if s["kept_up"] and _without_vector(s) <= _FEW]
    figure = f"{max(whole):.0f}: {max(whole) / stock:.1f} times" if whole else "none"
    rows.append(Row(f"The highest such rate with a vector for {1 - _FEW:.0%} of questions", figure))
    curves = {"Turnstream, default settings": steps, "LlamaIndex consumer": peer_steps}
    return Result(rows, {"curves": curves, "llamaindex_turns_per_s": capacity})


def _without_vector(step: dict[str, float]) -> float:
    """The share of questions, which are every second turn."""
    return 2 * step["without_vectors_per_turn"]


def _search(contender: Contender, crowd: Crowd) -> list[dict[str, float]]:
    """Double the rate until it falls behind, then halve the gap."""
    bench = contender.bench
    contender.send(crowd, 2 * crowd.sessions, _FIRST_RATE)
    steps, kept, lost, halvings = [], 0.0, float("inf"), bench.scale(3, 1)
    rate = float(_FIRST_RATE)
    while True:
        seconds = bench.scale(max(20, round(_STEP_TURNS * crowd.sessions / rate)), 4)
        steps.append(_step(contender, crowd, rate, seconds))
        kept, lost = (rate, lost) if steps[-1]["kept_up"] else (kept, rate)
        if lost == float("inf"):
            rate *= 2
        elif halvings:
            rate, halvings = (kept + lost) / 2, halvings - 1
        else:
            return steps


def _step(contender: Contender, crowd: Crowd, rate: float, seconds: int) -> dict[str, float]:
    contender.settle()
    samples = []
    with contender.profiled(f"{rate:.0f}-per-s"):
        playing = contender.begin(crowd, max(round(rate * seconds), 10), rate)
        while not playing.done():
            samples.append((time.monotonic(), contender.backlog(crowd)))
            time.sleep(_SAMPLE_S)
    timings = contender.result(playing)
    # The first fifth only fills the queues to their working depth.
    start, end = timings.due[timings.turns // 5], timings.due[-1]
    times, backlogs = np.array([each for each in samples if start <= each[0] <= end]).T
    unanswered = np.searchsorted(timings.due, times) - np.sort(timings.answered).searchsorted(times)
    behind = backlogs + unanswered
    growth = np.polyfit(times - start, behind, 1)[0]
    # Windows fill and empty, each by itself, which moves their sum even when nothing is behind.
    swing = _SWING_TURNS * crowd.sessions**0.5 / (end - start)
    kept_up = growth <= max(_TOLERATED_GROWTH * rate, swing)
    contender.bench.say(f"{contender.front}, {rate:g} turns/s: backlog {growth:+.1f} turns/s")
    return {"rate": rate, "growth_per_s": growth, "kept_up": kept_up, **timings.summary()}
