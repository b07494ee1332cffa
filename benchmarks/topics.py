"""Topic changes at user turns: F1 against labelled boundaries, and the rate in long small talk."""

import argparse
import time
from pathlib import Path

from devtools.datasets import LOCOMO, Record, load_all
from devtools.topics import RECENT, Turn
from pipeline.text.terms import terms
from pipeline.topics.detector import changes_topic


def predict(conversation: Record) -> tuple[set[str], float]:
    """The ids of the turns that change the topic, and the CPU seconds spent deciding."""
    history: list[Turn] = []
    changes: set[str] = set()
    seconds = 0.0
    for record in conversation["turns"]:
        turn = Turn(record["role"], record["content"], terms(record["content"]), len(changes))
        if turn.role == "user":
            started = time.process_time()
            if changes_topic(turn, history[-RECENT:]):
                changes.add(record["id"])
            seconds += time.process_time() - started
        history.append(turn._replace(topic=len(changes)))
    return changes, seconds


def row(name: str, conversations: list[Record]) -> str:
    right = predicted = labelled = turns = 0
    seconds = 0.0
    for conversation in conversations:
        by_user = {turn["id"] for turn in conversation["turns"] if turn["role"] == "user"}
        boundaries = by_user.intersection(conversation.get("boundaries", ()))
        changes, spent = predict(conversation)
        right += len(changes & boundaries)
        predicted += len(changes)
        labelled += len(boundaries)
        turns += len(by_user)
        seconds += spent
    scores = "| | |"
    if labelled:
        precision, recall = right / max(predicted, 1), right / labelled
        scores = f"{precision:.2f} | {recall:.2f} | {2 * right / (predicted + labelled):.3f} |"
    return f"| {name} | {scores} {predicted / turns:.1%} | {seconds / turns * 1e6:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    print("| Set | Precision | Recall | F1 | User turns that change | µs a turn |")
    print("|---" * 6 + "|")
    for name, conversations in load_all(folder, "topic_*", LOCOMO).items():
        print(row(name, conversations))


if __name__ == "__main__":
    main()
