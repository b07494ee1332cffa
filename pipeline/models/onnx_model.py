"""An exported embedding model, run by ONNX Runtime with no PyTorch in the process."""

from collections.abc import Iterator, Sequence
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
        # A model this small gains little from a pool, whose idle threads spin. Callers that want
        # more cores call from more threads.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            folder / GRAPH, options, providers=["CPUExecutionProvider"]
        )
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        rows = [encoding.ids for encoding in self._tokenizer.encode_batch_fast(list(texts))]
        vectors = {}
        for batch in _equal_lengths(rows):
            ids = np.array([rows[index] for index in batch], dtype=np.int64)
            vectors.update(zip(batch, self._session.run(None, {"ids": ids})[0], strict=True))
        return np.stack([vectors[index] for index in range(len(rows))])


def _equal_lengths(rows: list[list[int]]) -> Iterator[list[int]]:
    """Batches that need no padding, and so no mask and no work on pad tokens."""
    by_length: dict[int, list[int]] = {}
    for index, row in enumerate(rows):
        by_length.setdefault(len(row), []).append(index)
    for length, indexes in by_length.items():
        step = max(1, _BATCH_TOKENS // length)
        for start in range(0, len(indexes), step):
            yield indexes[start : start + step]
