"""Keeps the data sets' vectors in the user's cache, so that each text is embedded only once."""

import hashlib
import os
import sqlite3
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline.models.embedder import Embedder, Embeddings
from pipeline.settings import Settings


class StoredEmbedder(Embedder):
    """The default model, for public data only: nothing is erased until the file is deleted."""

    def __init__(self) -> None:
        super().__init__(Settings().embedding_model, "onnx", cache_size=0)
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "turnstream"
        folder.mkdir(parents=True, exist_ok=True)
        self._storing = threading.Lock()
        self._store = sqlite3.connect(folder / "vectors.sqlite", 60, check_same_thread=False)
        self._store.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)"
        )

    def embed(self, texts: Sequence[str]) -> Embeddings:
        if not texts:
            return super().embed(texts)
        with self._storing, self._store:
            found = {text: self._stored(text) for text in texts}
            if missing := [text for text, vector in found.items() if not vector]:
                made = [vector.tobytes() for vector in super().embed(missing)]
                found.update(zip(missing, made, strict=True))
                rows = zip(map(self._key, missing), made, strict=True)
                self._store.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        return np.stack([np.frombuffer(found[text], np.float32) for text in texts])

    def _stored(self, text: str) -> bytes:
        query = "SELECT vector FROM vectors WHERE key = ?"
        row = self._store.execute(query, [self._key(text)]).fetchone()
        return row[0] if row else b""

    def _key(self, text: str) -> bytes:
        return hashlib.blake2b(f"{self.name}\n{text}".encode(), digest_size=16).digest()
