"""Secrets that are masked, identifiers that are masked by mistake, and the CPU that it takes.

The detector was written with the even records of each set in view. The odd ones are held out.
"""

import argparse
import dataclasses
import gc
import json
import time
from collections import Counter
from pathlib import Path

from benchmarks.pins import KINDS
from benchmarks.speed.summaries import excerpt
from devtools.datasets import Record, load_all
from pipeline.decoding import decode
from pipeline.engine.config import engine_config
from pipeline.engine.inputs import InboundRecord
from pipeline.engine.step import BatchContext, step
from pipeline.masking.detector import Detector
from pipeline.masking.secrets import NO_SECRETS
from pipeline.records.events import Origin
from pipeline.records.jobs import SummaryJob, SummaryResult
from pipeline.session.config import EngineConfig
from pipeline.session.state import Session
from pipeline.settings import Settings
from pipeline.workers.sessions.effects import effects_of
from pipeline.workers.sessions.owned import OwnedSession

SECRET_KINDS = {
    "credit_card": "cards",
    "password": "passwords",
    **dict.fromkeys(("ssn", "us_ssn", "aadhar", "pan"), "national IDs"),
    **dict.fromkeys(("tax_id", "taxid", "passport", "voter_id"), "other government IDs"),
    **dict.fromkeys(("driver_license", "driver_license_num"), "other government IDs"),
}
HALVES = {"development": slice(0, None, 2), "held out": slice(1, None, 2)}
ROUNDS = 5


def report_secrets(folder: Path, half: str, verbose: bool) -> None:
    detector, total, hidden = Detector(), Counter[str](), Counter[str]()
    for records in load_all(folder, "pii_*").values():
        for record in records[HALVES[half]]:
            text = NO_SECRETS.plus(detector.find(record["text"])).mask(record["text"])
            for span in record["spans"]:
                if kind := SECRET_KINDS.get(span["kind"]):
                    is_hidden = span["value"].strip("'") not in text
                    total[kind] += 1
                    hidden[kind] += is_hidden
                    if verbose and not is_hidden:
                        print("missed:", span["value"], "in", text)
    for kind in sorted(total):
        print(f"| {half} | {kind} masked | {hidden[kind]} of {total[kind]} |")


def report_mistakes(folder: Path, half: str, config: EngineConfig, verbose: bool) -> None:
    total = lost = chats = touched = 0
    for conversations in load_all(folder, "service_*").values():
        for conversation in conversations[HALVES[half]]:
            secrets = play(conversation, config).secrets
            said = {turn["id"]: turn["content"] for turn in conversation["turns"]}
            chats, touched = chats + 1, touched + bool(secrets)
            if verbose and secrets:
                print("taken for secrets:", conversation["id"], secrets.masks)
            for entity in conversation.get("entities", ()):
                if entity["kind"].endswith(KINDS):
                    total += 1
                    lost += entity["value"] not in secrets.mask(said[entity["turn"]])
    print(f"| {half} | identifiers masked by mistake | {lost} of {total} |")
    print(f"| {half} | conversations with any mask | {touched} of {chats} |")


def play(conversation: Record, config: EngineConfig) -> Session:
    """What the sessions role does for each turn, less Kafka and Redis."""
    owned = OwnedSession(Session("s", config))
    for offset, turn in enumerate(conversation["turns"]):
        record = json.dumps({"session_id": "s", "role": turn["role"], "content": turn["content"]})
        inputs = [InboundRecord(decode(record.encode()), Origin(0, offset, offset))]
        while inputs:
            outcome = step(owned, inputs, BatchContext(offset, {}, lambda: False))
            effects_of(owned, outcome, offset)
            inputs = [summarised(job) for job in outcome.jobs if isinstance(job, SummaryJob)]
    return owned.session


def summarised(job: SummaryJob) -> SummaryResult:
    text = excerpt(job.previous, [line.text for line in job.lines], job.size)
    return SummaryResult(job.session_id, job.revision, job.through, text, "", 0)


def report_cost(folder: Path, config: EngineConfig, limit: int) -> None:
    """Each conversation is played with and without masking in turn. The quickest round counts."""
    configs = dataclasses.replace(config, detector=None), config
    print("\n| Set | µs a turn, off | µs a turn, on | Added |\n|---|---|---|---|")
    gc.disable()
    totals: dict[str, tuple[float, float, int]] = {}
    for name, conversations in load_all(folder, "service_*").items():
        seconds, turns = [0.0, 0.0], 0
        for conversation in conversations[:limit]:
            rounds = [[timed(conversation, each) for each in configs] for _ in range(ROUNDS)]
            seconds = [sum_ + min(times) for sum_, *times in zip(seconds, *rounds, strict=True)]
            turns += len(conversation["turns"])
        totals[name] = *seconds, turns
    totals["all"] = tuple(map(sum, zip(*totals.values(), strict=True)))
    for name, (off, on, turns) in totals.items():
        print(f"| {name} | {1e6 * off / turns:.0f} | {1e6 * on / turns:.0f} | {on / off - 1:.1%} |")


def timed(conversation: Record, config: EngineConfig) -> float:
    started = time.process_time()
    play(conversation, config)
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description="What masking finds, mistakes and costs.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", choices=HALVES, action="append")
    parser.add_argument("--timed", type=int, default=30, help="Conversations to time, of each set.")
    parser.add_argument("--verbose", action="store_true", help="Print each miss and mistake.")
    arguments = parser.parse_args()
    config = engine_config(Settings(embedding_runtime="none"))
    print("| Half | What | Count |\n|---|---|---|")
    for half in arguments.half or HALVES:
        report_secrets(arguments.folder, half, arguments.verbose)
        report_mistakes(arguments.folder, half, config, arguments.verbose)
    report_cost(arguments.folder, config, arguments.timed)


if __name__ == "__main__":
    main()
