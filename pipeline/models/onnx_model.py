"""An exported embedding model, run by ONNX Runtime with no PyTorch in the process."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

GRAPH = "model.onnx"
TOKENIZER = "tokenizer.json"
_BATCH_TOKENS = 256


class OnnxModel:
    def __init__(self, folder: Path) -> None:
        options = onnxruntime.SessionOptions()
        # ONNX Runtime's own pool spins when idle, and splits work too finely for a small model.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            folder / GRAPH, options, providers=["CPUExecutionProvider"]
        )
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        self._pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8), "embed")

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        rows = [encoding.ids for encoding in self._tokenizer.encode_batch_fast(list(texts))]
        batches = list(_equal_lengths(rows))
        each = self._pool.map if sum(map(len, rows)) > 2 * _BATCH_TOKENS else map
        vectors = each(self._run, [[rows[index] for index in batch] for batch in batches])
        return np.concatenate(list(vectors))[np.argsort(np.concatenate(batches))]

    def _run(self, rows: list[list[int]]) -> NDArray[np.float32]:
        return np.asarray(self._session.run(None, {"ids": np.array(rows, dtype=np.int64)})[0])


def _equal_lengths(rows: list[list[int]]) -> Iterator[list[int]]:
    """Batches that need no padding, and so no mask and no work on pad tokens."""
    by_length: dict[int, list[int]] = {}
    for index, row in enumerate(rows):
        by_length.setdefault(len(row), []).append(index)
    for length, indexes in by_length.items():
        step = max(1, _BATCH_TOKENS // length)
        for start in range(0, len(indexes), step):
            yield indexes[start : start + step]
