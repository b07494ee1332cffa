"""A scenario's result, as JSON on disk and as rows of the table."""

import json
import os
import platform
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import psutil


class Row(NamedTuple):
    """One with no target is only reported."""

    what: str
    figure: str
    target: str = ""
    met: bool | None = None


@dataclass
class Result:
    rows: list[Row]
    figures: dict[str, Any]
    seconds: float = 0.0
    machine: str = ""

    def save(self, path: Path) -> None:
        plain = json.dumps(asdict(self), indent=1, default=lambda number: number.item())
        path.write_text(plain + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_text())
        return cls(**saved | {"rows": [Row(*row) for row in saved["rows"]]})


def this_machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return (
        f"{os.cpu_count()} cores of {named[1] if named else platform.machine()}, "
        f"{size(psutil.virtual_memory().total)} of memory, {platform.system()}, "
        f"Python {platform.python_version()}"
    )


def table(results: Iterable[Result]) -> str:
    rows = [
        (row.what, row.figure, row.target, ("met" if row.met else "missed") if row.target else "")
        for result in results
        for row in result.rows
    ]
    return markdown(("What", "Measured", "Target", "Result"), rows)


def markdown(heading: tuple[str, ...], rows: Iterable[Iterable[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if abs(count) < 1024:
            return f"{count:.{0 if unit == 'B' or abs(count) >= 100 else 1}f} {unit}"
        count /= 1024
    return f"{count:.1f} TiB"
