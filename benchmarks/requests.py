"""The requests that `replay` makes: whether they are valid, and what prompt caching saves on them.

python -m benchmarks.requests FOLDER [validity | caching]
"""

import argparse
import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator, Callable
from functools import cache
from itertools import product
from pathlib import Path

from devtools.datasets import LOCOMO, SERVICE_TOOLS, Record, load, load_all
from devtools.embeddings import StoredEmbedder
from devtools.provider_rules import check_anthropic, check_openai
from devtools.replaying import TOKENIZER, record_of, texts_of
from pipeline.engine.replay import Replay
from pipeline.models.embedder import Embedder
from pipeline.models.tokenizer import token_counter
from pipeline.records.outbound import Context
from pipeline.settings import Settings

Count = Callable[[str], int]

CHECKS = {"anthropic": check_anthropic, "openai": check_openai}
SYSTEM_TOKENS = 1500
# Anthropic's prices for the five-minute cache, as multiples of the price of plain input.
WRITE, READ = 1.25, 0.1


async def due(replay: Replay, conversation: Record) -> AsyncIterator[tuple[int, Context]]:
    """Each context that a responder would send, with the number of turns so far."""
    for number, turn in enumerate(conversation["turns"], 1):
        for context in await replay.feed(record_of(conversation["id"], turn)):
            if context["reply_to"]:
                yield number, context
    await replay.feed(json.dumps({"type": "erase", "session_id": conversation["id"]}).encode())


async def report_validity(folder: Path, embedder: Embedder, count: Count) -> None:
    conversations = [each for group in load_all(folder, *SERVICE_TOOLS).values() for each in group]
    print("| Format | Budget | Requests | Invalid | Over budget |\n|---|---|---|---|---|")
    for shape, budget in product(CHECKS, (500, 1000, 2000, 4000)):
        seen: Counter[str] = Counter()
        settings = Settings(budget=budget, format=shape, tokenizer=TOKENIZER)
        async with Replay(settings, embedder) as replay:
            for _, context in [pair for each in conversations async for pair in due(replay, each)]:
                seen["all"] += 1
                seen["over"] += sum(map(count, texts_of(context["request"]))) > budget
                try:
                    CHECKS[shape](context["request"])
                except AssertionError:
                    seen["invalid"] += 1
        row = f"| {shape} | {budget:,} | {seen['all']} | {seen['invalid']} | {seen['over']} |"
        print(row, flush=True)


async def report_caching(folder: Path, embedder: Embedder, count: Count) -> None:
    conversations = load(folder, LOCOMO)
    print("| Budget | Prefix hits | Cost a turn | Full history, uncached | Cached |")
    print("|---|---|---|---|---|")
    for budget in (2000, 4000):
        sums: Counter[str] = Counter()
        async with Replay(Settings(budget=budget, tokenizer=TOKENIZER), embedder) as replay:
            for conversation in conversations:
                sums.update(await _costs(replay, conversation, count))
        hits = sums["hits"] / (sums["requests"] - len(conversations))
        costs = (sums[key] / sums["requests"] for key in ("ours", "uncached", "cached"))
        print(f"| {budget:,} | {hits:.1%} |", *(f"{cost:,.0f} |" for cost in costs), flush=True)


async def _costs(replay: Replay, conversation: Record, count: Count) -> Counter[str]:
    """In plain input tokens, if every turn comes before the cache expires."""
    sizes = [count(turn["content"]) for turn in conversation["turns"]]
    sums: Counter[str] = Counter()
    last_prefix: list[tuple[str, str]] = []
    last_history = 0
    async for number, context in due(replay, conversation):
        blocks = [(m["role"], b) for m in context["request"]["messages"] for b in m["content"]]
        marker = max(place for place, (_, block) in enumerate(blocks) if "cache_control" in block)
        shown = [(role, block["text"]) for role, block in blocks]
        tokens = [count(text) for _, text in shown]
        hit = bool(last_prefix) and shown[: len(last_prefix)] == last_prefix
        read = SYSTEM_TOKENS * bool(last_prefix) + hit * sum(tokens[: len(last_prefix)])
        written = SYSTEM_TOKENS + sum(tokens[: marker + 1]) - read
        history = SYSTEM_TOKENS + sum(sizes[:number])
        sums.update(
            requests=1,
            hits=hit,
            ours=READ * read + WRITE * written + sum(tokens[marker + 1 :]),
            uncached=history,
            cached=READ * last_history + WRITE * (history - last_history),
        )
        last_prefix, last_history = shown[: marker + 1], history
    return sums


def main() -> None:
    reports = {"validity": report_validity, "caching": report_caching}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("report", nargs="?", choices=reports)
    args = parser.parse_args()
    embedder = StoredEmbedder()
    for name in [args.report] if args.report else reports:
        asyncio.run(reports[name](args.folder, embedder, cache(token_counter(TOKENIZER))))


if __name__ == "__main__":
    main()
