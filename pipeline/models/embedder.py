"""Sentence vectors from any sentence-transformers model.

On a CPU the model is converted once to int8 ONNX and kept in the user's cache. Later starts need
neither PyTorch nor the network. A model that does not convert faithfully runs as it is.
"""

import ctypes
import hashlib
import logging
import os
import shutil
import subprocess
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from pipeline.errors import SetupError
from pipeline.models.hub import sentence_transformer
from pipeline.models.onnx_model import GRAPH, OnnxModel

log = logging.getLogger(__name__)

Embeddings = NDArray[np.float32]
Encode = Callable[[list[str]], Embeddings]

_EXPORT_VERSION = 2
# Models read a few hundred tokens, but their tokenizers read everything first.
_MAX_CHARACTERS = 4000


class Embedder:
    """Safe to call from many threads. `gpu=False` keeps PyTorch out even where there is a GPU."""

    def __init__(self, model: str, *, cache_size: int = 8192, gpu: bool = True) -> None:
        self.name = model
        self._gpu = gpu
        self._encode: Encode | None = None
        self._loading = threading.Lock()
        self._cache_size = cache_size
        self._cache: OrderedDict[bytes, Embeddings] = OrderedDict()
        self._caching = threading.Lock()

    def load(self) -> None:
        """Get the model ready, or raise `SetupError`. The first time ever takes up to a minute."""
        self._encoder()

    def embed(self, texts: Sequence[str]) -> Embeddings:
        """One unit row for each text."""
        if not texts:
            return self.embed([""])[:0]
        # Keyed by digest, so that the cache holds nothing that an erased user said.
        keys = [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts]
        with self._caching:
            found = {key: self._cache[key] for key in keys if key in self._cache}
        pairs = zip(keys, texts, strict=True)
        if missing := {key: text[:_MAX_CHARACTERS] for key, text in pairs if key not in found}:
            for key, row in zip(missing, self._encoder()(list(missing.values())), strict=True):
                found[key] = row / max(float(np.linalg.norm(row)), 1e-12)
        self._remember(found)
        return np.stack([found[key] for key in keys], dtype=np.float32)

    def _remember(self, vectors: dict[bytes, Embeddings]) -> None:
        with self._caching:
            for key, vector in vectors.items():
                self._cache[key] = vector
                self._cache.move_to_end(key)
            while len(self._cache) > self._cache_size:
                self._cache.popitem(last=False)

    def _encoder(self) -> Encode:
        with self._loading:
            if self._encode is None:
                if self._gpu and _has_gpu():
                    self._encode = _stock(self.name, device=None)
                elif folder := _exported(self.name):
                    self._encode = _converted(folder)
                else:
                    self._encode = _stock(self.name, device="cpu")
            return self._encode


def _has_gpu() -> bool:
    """Asks the driver, because asking PyTorch costs seconds and hundreds of megabytes."""
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def _stock(name: str, device: str | None) -> Encode:
    model = sentence_transformer(name, device)
    # Its tokenizer sets its own padding on every call, which two threads cannot do at once.
    lock = threading.Lock()

    def encode(texts: list[str]) -> Embeddings:
        with lock:
            return np.asarray(model.encode(texts, show_progress_bar=False), dtype=np.float32)

    return encode


def _converted(folder: Path) -> Encode:
    try:
        return OnnxModel(folder).encode
    except Exception as error:
        raise SetupError(
            f"The cached model is damaged: delete {folder} and start again."
        ) from error


def _exported(name: str) -> Path | None:
    """The converted model's folder, made now if need be. None if the model must run as it is."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    folder = cache / "turnstream" / "models" / _fingerprint(name)
    try:
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                if not folder.exists():
                    _export(name, folder)
    except OSError as error:
        log.warning("%s runs in PyTorch, as it could not be converted: %s", name, error)
        return None
    if not (folder / GRAPH).exists():
        log.warning("%s runs in PyTorch, as it does not convert faithfully: see %s", name, folder)
        return None
    return folder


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
