"""How long an Engine with many live sessions keeps its host's event loop waiting.

    python -m benchmarks.loop_delay FOLDER [--sessions 1000] [--rates 33 60] [--redis]

Every session has been through a compaction before timing starts. Turns then come at Poisson times,
while a probe sleeps for a millisecond at a time and notes how late it wakes. The same probe on the
idle loop, just before, is the baseline.
"""

import argparse
import asyncio
import random
import tempfile
import time
from collections.abc import Awaitable, Iterator
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from devtools.datasets import load_all
from pipeline.engine import Engine
from pipeline.local.servers import Redis, free_port

PROBE_S = 0.001
ROUNDS_BEFORE = 13
# Sessions share their pasts, so that the embedder's cache shortens the setting up.
PASTS = 20


def conversations(folder: Path, count: int) -> list[Iterator[dict]]:
    """Endless, half of them in each language, with users and assistants in turn."""
    texts = {
        language: [
            turn["content"]
            for each in load_all(folder, f"service_{language}_*").values()
            for conversation in each
            for turn in conversation["turns"]
            if turn["content"] and turn["role"] != "tool"
        ]
        for language in ("en", "zh")
    }

    def conversation(number: int, said: list[str]) -> Iterator[dict]:
        start = random.Random(number % PASTS).randrange(len(said) - 400)
        for role, text in zip(cycle(("user", "assistant")), cycle(said[start : start + 400])):
            yield {"session_id": number, "role": role, "content": text}

    return [conversation(n, texts["zh" if n % 2 else "en"]) for n in range(count)]


async def delays_ms(work: Awaitable[object]) -> list[float]:
    task, delays = asyncio.ensure_future(work), []
    while not task.done():
        due = time.perf_counter() + PROBE_S
        await asyncio.sleep(PROBE_S)
        delays.append(1000 * (time.perf_counter() - due))
    await task
    return delays


async def measure(
    sessions: list[Iterator[dict]], rates: list[int], seconds: int, **settings
) -> None:
    chance = random.Random(0)
    async with Engine(**settings) as engine:
        for session in sessions:
            # They differ in length, so that they do not compact in step.
            for turn in islice(session, 2 * ROUNDS_BEFORE + chance.randrange(14)):
                await engine.send(turn)
            await engine.drain()

        async def traffic(rate: int) -> None:
            async with asyncio.TaskGroup() as tasks:
                due = time.perf_counter()
                for _ in range(rate * seconds):
                    due += chance.expovariate(rate)
                    await asyncio.sleep(due - time.perf_counter())
                    tasks.create_task(timed(next(chance.choice(sessions))))
            await engine.drain()

        async def timed(turn: dict) -> None:
            # Unlike the past, a timed turn must not be found in that cache.
            turn["content"] += f" ({chance.randrange(1000)})"
            started = time.perf_counter()
            await engine.send_and_wait(turn)
            waits_ms.append(1000 * (time.perf_counter() - started))

        print("| Turns/s | Loop delay, ms: p50 | p99 | Longest | Turn to context, ms: p50 | p99 |")
        print("|---" * 6 + "|")
        for rate in (0, *rates):
            waits_ms: list[float] = []
            delays = await delays_ms(traffic(rate) if rate else asyncio.sleep(5))
            figures = np.percentile(delays, [50, 99, 100]).tolist()
            figures += np.percentile(waits_ms, [50, 99]).tolist() if rate else []
            print(f"| {rate} |", *(f"{figure:.1f} |" for figure in figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sessions", type=int, default=1000)
    parser.add_argument("--rates", type=int, nargs="+", default=[33, 60], help="turns a second")
    parser.add_argument("--seconds", type=int, default=30, help="at each rate")
    parser.add_argument("--redis", action="store_true", help="keep state in a Redis of its own")
    args = parser.parse_args()
    sessions, redis_url = conversations(args.folder, args.sessions), None
    with ExitStack() as cleanup:
        if args.redis:
            folder = cleanup.enter_context(tempfile.TemporaryDirectory())
            server = Redis(Path(folder, "redis"), free_port())
            cleanup.callback(server.stop)
            server.start()
            redis_url = f"redis://127.0.0.1:{server.port}"
        asyncio.run(measure(sessions, args.rates, args.seconds, redis_url=redis_url))


if __name__ == "__main__":
    main()
