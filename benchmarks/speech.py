"""Measures speech cleaning: `python -m benchmarks.speech FOLDER`.

Units are Chinese characters and English words, ignoring case and punctuation. Only pairs whose
reference can be reached by deletion count. The output is matched to the reference by their
longest common subsequence: reference units outside it are damage, and output units outside it
are surplus that is left.
"""

import argparse
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from devtools.datasets import load_all
from pipeline.speech.cleaning.cleaner import Cleaner
from training import corpus

Clean = Callable[[str], str]
_UNIT = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+(?:'[a-z]+)?")


def units(text: str) -> list[str]:
    return _UNIT.findall(text.lower().replace("’", "'"))


def common_length(first: list[str], second: list[str]) -> int:
    row = [0] * (len(second) + 1)
    for unit in first:
        above, row = row, [0]
        for index, other in enumerate(second):
            row.append(above[index] + 1 if unit == other else max(above[index + 1], row[-1]))
    return row[-1]


def score_pairs(pairs: list[dict], clean: Clean) -> str:
    counted = surplus = left = wanted = lost = 0
    for pair in pairs:
        spoken, reference = units(pair["spoken"]), units(pair["clean"])
        if common_length(spoken, reference) < len(reference):
            continue
        output = units(clean(pair["spoken"]))
        matched = common_length(output, reference)
        counted += 1
        surplus += len(spoken) - len(reference)
        left += len(output) - matched
        wanted += len(reference)
        lost += len(reference) - matched
    return f"{counted} pairs | {1 - left / surplus:.1%} removed, {lost / wanted:.2%} damage"


def score_hesitations(records: list[dict], clean: Clean) -> str:
    def count(texts: list[str]) -> int:
        return sum(unit in ("um", "uh") for text in texts for unit in units(text))

    spoken = [record["spoken"] for record in records]
    gone = 1 - count([*map(clean, spoken)]) / count(spoken)
    return f"{len(spoken)} utterances | {gone:.1%} of um and uh gone"


def score_fluent(conversations: list[dict], clean: Clean) -> str:
    turns = before = after = values = changed = 0
    for conversation in conversations:
        texts = {turn["id"]: turn["content"] for turn in conversation["turns"]}
        cleaned = {turn_id: clean(text) for turn_id, text in texts.items()}
        turns += len(texts)
        before += sum(len(units(text)) for text in texts.values())
        after += sum(len(units(text)) for text in cleaned.values())
        for entity in conversation.get("entities", []):
            values += 1
            changed += entity["value"] not in cleaned[entity["turn"]]
    return f"{turns} turns | {1 - after / before:.3%} deleted, {changed} of {values} values changed"


def cpu_seconds(clean: Clean, text: str) -> float:
    start = time.process_time()
    clean(text)
    return time.process_time() - start


def report_speed(texts: list[str], clean: Clean) -> None:
    times = [1000 * cpu_seconds(clean, text) for text in texts]
    percentiles = statistics.quantiles(times, n=100)
    print(
        f"\nCPU ms an utterance: mean {statistics.fmean(times):.2f}, "
        f"median {percentiles[49]:.2f}, 99th percentile {percentiles[98]:.2f}"
    )
    print("\n| Repeated text | CPU s for 1 MB | Times the cost of 100 kB |\n|---|---|---|")
    for unit in (
        "so um I I want the the blue one, ",
        "呃我我想那个退货，",
        "a",
        "w-",
        ". ",
        "嗯",
        "<|",
    ):
        small, large = (
            cpu_seconds(clean, unit * (size // len(unit.encode()))) for size in (10**5, 10**6)
        )
        print(f"| `{unit.replace('|', '¦')}` | {large:.2f} | {large / small:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--unseen", action="store_true", help="the tagger was trained on none of it: score it all"
    )
    options = parser.parse_args()

    def load(pattern: str) -> list[dict]:
        return [
            record
            for name, records in load_all(options.folder, pattern).items()
            for record in records
            if options.unseen or name not in corpus.SPLIT_SETS or corpus.is_held_out(record)
        ]

    clean = Cleaner().clean
    cs2w = [r for r in load("speech_zh_cs2w") if {*r["kind"].split("+")} <= {"filler", "repair"}]
    print("| Data | Size | Result | Target |\n|---|---|---|---|")
    print(f"| CS2W, fillers and repairs | {score_pairs(cs2w, clean)} | 55%, at most 1% |")
    print(f"| Disfl-QA | {score_pairs(load('speech_en_disflqa'), clean)} | 50%, at most 1.5% |")
    print(f"| AMI | {score_hesitations(load('speech_en_ami'), clean)} | 98% |")
    for language, code in (("English", "en"), ("Chinese", "zh")):
        result = score_fluent(load(f"service_{code}_*"), clean)
        print(f"| {language} service turns | {result} | at most 0.3%, none |")
    report_speed([record["spoken"] for record in load("speech_*")], clean)


if __name__ == "__main__":
    main()
