"""The embedder against stock `SentenceTransformer.encode`: speed, and cosine to its vectors.

    python -m benchmarks.embedding FOLDER

Both embed the same turns of the `service_*` and `recall_*` sets, taking turns so that noise falls
on both alike. Each uses its default threads, and the embedder's cache is off. A ratio is the stock
model's time over ours.
"""

import argparse
import random
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from devtools.datasets import load_all
from pipeline.models.embedder import Embedder
from pipeline.models.hub import sentence_transformer
from pipeline.settings import Settings

# Stock PyTorch's threads spin for a while after a call, which must not count against the next.
SETTLE_S = 0.3
ROUNDS = 4


def sample(folder: Path, language: str, count: int, roles: tuple[str, ...]) -> list[str]:
    sets = load_all(folder, f"service_{language}_*") | load_all(folder, f"recall_{language}_*")
    shuffle = random.Random(0).shuffle
    chosen = []
    for conversations in sets.values():
        turns = (turn for conversation in conversations for turn in conversation["turns"])
        texts = sorted({turn["content"] for turn in turns if turn["role"] in roles})
        shuffle(texts)
        chosen += texts[:count]
    shuffle(chosen)
    return chosen[:count]


def timed(encode: Callable, texts: list[str], batch: int) -> tuple[np.ndarray, np.ndarray]:
    """The vectors, and the seconds that they took by the wall clock and of CPU."""
    time.sleep(SETTLE_S)
    start = np.array([time.perf_counter(), time.process_time()])
    vectors = [encode(texts[at : at + batch]) for at in range(0, len(texts), batch)]
    return np.concatenate(vectors), np.array([time.perf_counter(), time.process_time()]) - start


def compare(stock: Callable, ours: Callable, texts: list[str], batch: int) -> str:
    stock_time, our_time, cosines = np.zeros(2), np.zeros(2), []
    for part in (texts[offset::ROUNDS] for offset in range(ROUNDS)):
        expected, seconds = timed(stock, part, batch)
        stock_time += seconds
        actual, seconds = timed(ours, part, batch)
        our_time += seconds
        cosines += list((expected * actual).sum(axis=1))
    wall_ratio, cpu_ratio = stock_time / our_time
    return (
        f"{1000 * stock_time[0] / len(texts):.1f} | {1000 * our_time[0] / len(texts):.1f} | "
        f"{wall_ratio:.1f} | {cpu_ratio:.1f} | {np.mean(cosines):.4f} | {min(cosines):.4f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default=Settings().embedding_model)
    parser.add_argument("--texts", type=int, default=256, help="texts for each row")
    args = parser.parse_args()

    embedder = Embedder(args.model, cache_size=0)
    model = sentence_transformer(args.model, device=None)

    def stock(texts: list[str]) -> np.ndarray:
        return model.encode(texts, normalize_embeddings=True)

    for encode in (stock, embedder.embed):
        encode(["Warm up."] * 4)
    print("| Text | Stock, ms a text | Ours | Ratio | CPU ratio | Mean cosine | Least cosine |")
    print("|---|---|---|---|---|---|---|")
    for language in ("en", "zh"):
        for name, batch, roles in (
            ("one question", 1, ("user",)),
            ("batch of 16", 16, ("user", "assistant")),
            ("batch of 64", 64, ("user", "assistant")),
        ):
            texts = sample(args.folder, language, args.texts, roles)
            print(f"| {language}, {name} | {compare(stock, embedder.embed, texts, batch)} |")


if __name__ == "__main__":
    main()
