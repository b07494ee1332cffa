"""Reads the text that the tagger learns from."""

import re
from pathlib import Path

from devtools.datasets import Record, load
from devtools.speech import is_held_out

# Each set of fluent text with its share of the language's examples.
ENGLISH = {
    "service_en_multiwoz": 4,
    "topic_en_tiage": 3,
    "tools_en_tau_airline": 2,
    "tools_en_tooltalk": 0.3,
}
CHINESE = {
    "recall_zh_lifebench": 6,
    "topic_zh_vcsum": 2,
    "topic_zh_crosswoz": 1,
}
WRITTEN_CHINESE = ("recall_zh_lifebench", "topic_zh_crosswoz")
_SENTENCE = re.compile(r"(?<=[。！？\n])|(?<=[.!?]) +")


def for_training(folder: Path, name: str) -> list[Record]:
    return [record for record in load(folder, name) if not is_held_out(name, record)]


def passages(folder: Path, name: str) -> list[str]:
    """The set's distinct sentences, and its short turns whole."""
    found = []
    for conversation in for_training(folder, name):
        for turn in conversation["turns"]:
            if turn["role"] in ("user", "assistant"):
                # Some sets put a space before punctuation and contractions.
                text = re.sub(r" (?=[,.?!]|'[a-z]{1,2}\b|n't)", "", turn["content"])
                found += [text, *_SENTENCE.split(text)]
    limit = {True: 160, False: 60}
    return list(
        dict.fromkeys(
            text.strip()
            for text in found
            if 2 <= len(text) <= limit[text.isascii()] and not re.search(r"[*#{\n]", text)
        )
    )
