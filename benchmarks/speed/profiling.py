"""Samples a running process with py-spy."""

import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LINES = 50


@contextmanager
def profile(pid: int, path: Path) -> Iterator[None]:
    """Writes the stacks to `PATH.folded`, for a flame graph, and a ranking to `PATH.txt`."""
    path.parent.mkdir(exist_ok=True)
    folded = path.with_suffix(".folded")
    command = [Path(sys.executable).with_name("py-spy"), "record", "--pid", str(pid)]
    command += ["--format", "raw", "--output", folded, "--rate", "200"]
    command += ["--function", "--gil", "--nonblocking"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as spy:
        try:
            yield
        finally:
            spy.send_signal(signal.SIGINT)
    if spy.returncode:
        raise ChildProcessError("py-spy could not record: it needs leave to trace a process.")
    path.with_suffix(".txt").write_text(_ranking(folded.read_text()))


def _ranking(folded: str) -> str:
    own: Counter[str] = Counter()
    inclusive: Counter[str] = Counter()
    for line in folded.splitlines():
        stack, _, samples = line.rpartition(" ")
        frames = stack.split(";")
        own[frames[-1]] += int(samples)
        inclusive.update(dict.fromkeys(frames, int(samples)))
    total = own.total()
    lines = [f"{total} samples"]
    for title, counts in (("In the function itself", own), ("With what it calls", inclusive)):
        ranked = counts.most_common(_LINES)
        lines += ["", title, *(f"{count / total:6.1%}  {frame}" for frame, count in ranked)]
    return "\n".join(lines) + "\n"
