"""Reads evaluation sets: JSON Lines files, plain or gzipped, in one folder.

A conversation has `id`, `lang` and `turns` (`id`, `role`, `content`), and may have `questions`,
`entities` or `boundaries`. A file's name starts with its task and language: `topic_en_sgd.jsonl`.
"""

import gzip
import json
from pathlib import Path
from typing import Any

Record = dict[str, Any]

LOCOMO, LIFEBENCH = "recall_en_locomo", "recall_zh_lifebench"
SERVICE_TOOLS = ("tools_en_tau_airline", "tools_en_tooltalk")


def load(folder: Path | str, name: str) -> list[Record]:
    """The records of the set with this name, such as `recall_en_locomo`."""
    return next(iter(load_all(folder, name).values()))


def load_all(folder: Path | str, *patterns: str) -> dict[str, list[Record]]:
    """The records of every set whose name matches a pattern such as `service_*`, by name."""
    paths = [path for pattern in patterns for path in _matching(Path(folder), pattern)]
    return {path.name.partition(".jsonl")[0]: _read(path) for path in paths}


def _matching(folder: Path, pattern: str) -> list[Path]:
    paths = sorted(
        path for suffix in (".jsonl", ".jsonl.gz") for path in folder.glob(pattern + suffix)
    )
    if not paths:
        raise SystemExit(f"{folder} holds no {pattern}.jsonl or {pattern}.jsonl.gz.")
    return paths


def _read(path: Path) -> list[Record]:
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as lines:
        return [json.loads(line) for line in lines if line.strip()]
