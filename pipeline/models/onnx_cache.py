"""Converts an embedding model to int8 ONNX once, and keeps it in the user's cache.

Later starts need neither PyTorch nor the network.
"""

import hashlib
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from pipeline.errors import SetupError
from pipeline.models.onnx_model import GRAPH, OnnxModel

log = logging.getLogger(__name__)

_EXPORT_VERSION = 2


def cached_model(name: str) -> OnnxModel:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    folder = cache / "turnstream" / "models" / _fingerprint(name)
    try:
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                if not folder.exists():
                    _export(name, folder)
    except OSError as error:
        raise SetupError(
            f"The embedding model {name!r} could not be converted to ONNX ({error}): "
            "mend that and start again, or set embedding_runtime to torch."
        ) from error
    if not (folder / GRAPH).exists():
        raise SetupError(
            f"The embedding model {name!r} does not convert faithfully to ONNX "
            f"(the reason is in {folder}): set embedding_runtime to torch."
        )
    try:
        return OnnxModel(folder)
    except Exception as error:  # The libraries raise nothing narrower.
        raise SetupError(
            f"The cached model is damaged: delete {folder} and start again."
        ) from error


def _fingerprint(name: str) -> str:
    """A folder is converted again when its files change. A name stays as first downloaded."""
    files = sorted(Path(name).resolve().rglob("*")) if os.path.isdir(name) else []  # noqa: PTH112
    stamps = [(str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.is_file()]
    digest = hashlib.sha256(repr(stamps or name).encode()).hexdigest()
    return f"v{_EXPORT_VERSION}-{digest[:16]}"


def _export(name: str, folder: Path) -> None:
    log.info("Preparing %s for this machine, once. This can take a minute.", name)
    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    command = [sys.executable, "-P", "-m", "pipeline.models.export", name, str(draft)]
    # The child ends when its input closes, so it never outlives this process.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:
        assert child.stdout
        said = child.stdout.read().strip()
        status = child.wait()
    if status == 0:
        draft.rename(folder)
        return
    shutil.rmtree(draft)
    if status == os.EX_UNAVAILABLE:
        raise SetupError(said.splitlines()[-1])
    raise ChildProcessError(f"the converter ended with status {status}")
