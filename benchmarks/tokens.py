"""The token estimate as a multiple of real tokenizers' counts, and its speed."""

import argparse
import base64
import inspect
import random
import string
import time
import uuid
from pathlib import Path

from devtools.datasets import LIFEBENCH, LOCOMO, SERVICE_TOOLS, load_all
from pipeline.models.tokenizer import token_counter
from pipeline.text.tokens import estimate_tokens

TOKENIZERS = [
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "google-bert/bert-base-multilingual-cased",
]
TEXTS = 1000
# About as many turns as a small context holds: the budget applies to their sum.
BATCH = 20


def samples(folder: Path) -> dict[str, list[str]]:
    chance = random.Random(0)

    def turns(*patterns: str, roles: tuple[str, ...] = ("user", "assistant")) -> list[str]:
        texts = [
            turn["content"]
            for conversations in load_all(folder, *patterns).values()
            for conversation in conversations
            for turn in conversation["turns"]
            if turn["content"] and turn["role"] in roles
        ]
        return chance.sample(texts, min(TEXTS, len(texts)))

    def strings(alphabet: str, length: int) -> list[str]:
        return ["".join(chance.choices(alphabet, k=length)) for _ in range(TEXTS)]

    source = inspect.getsource(argparse) + inspect.getsource(random)
    return {
        "English chat": turns(LOCOMO),
        "English service": turns("service_en_*"),
        "Chinese chat": turns(LIFEBENCH),
        "Chinese service": turns("service_zh_*"),
        "JSON": turns(*SERVICE_TOOLS, roles=("tool",)),
        "Python": [source[start : start + 500] for start in range(0, len(source), 500)],
        "Digits": strings(string.digits, 12),
        "Codes": strings(string.ascii_uppercase + string.digits, 8),
        "UUIDs": [str(uuid.UUID(int=chance.getrandbits(128))) for _ in range(TEXTS)],
        "Base64": [base64.b64encode(chance.randbytes(48)).decode() for _ in range(TEXTS)],
        "Emoji": strings("".join(map(chr, range(0x1F600, 0x1F640))), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tokenizer", action="append", help="A name or file. May be repeated.")
    arguments = parser.parse_args()
    names = arguments.tokenizer or TOKENIZERS
    counters = [token_counter(name) for name in names]
    print(f"Estimate / count, overall (and in the lowest batch of {BATCH} texts)\n")
    print("| Text |", " | ".join(Path(name).name for name in names), "| µs a text |")
    print("|---" * (len(names) + 2) + "|")
    for kind, texts in samples(arguments.folder).items():
        started = time.process_time()
        estimates = list(map(estimate_tokens, texts))
        microseconds = (time.process_time() - started) / len(texts) * 1e6
        cells = [ratios(estimates, list(map(count, texts))) for count in counters]
        print(f"| {kind} |", " | ".join(cells), f"| {microseconds:.1f} |")


def ratios(estimates: list[int], counts: list[int]) -> str:
    lowest = min(
        sum(estimates[start : start + BATCH]) / sum(counts[start : start + BATCH])
        for start in range(0, len(counts) - BATCH + 1, BATCH)
    )
    return f"{sum(estimates) / sum(counts):.2f} ({lowest:.2f})"


if __name__ == "__main__":
    main()
