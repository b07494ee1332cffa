"""A session's vectors in one matrix, which is smaller than a row apiece and ready to multiply."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True, eq=False)
class Vectors(Mapping[int, bytes]):
    """Rows of signed bytes, in order of their turns' `arrival`. Never changed in place."""

    arrivals: NDArray[np.int64]
    rows: NDArray[np.int8]

    def __len__(self) -> int:
        return len(self.arrivals)

    def __iter__(self) -> Iterator[int]:
        return map(int, self.arrivals)

    def __getitem__(self, arrival: int) -> bytes:
        at = self.arrivals.searchsorted(arrival)
        if at == len(self) or self.arrivals[at] != arrival:
            raise KeyError(arrival)
        return bytes(self.rows[at])

    def plus(self, added: Mapping[int, bytes]) -> "Vectors":
        """An added row takes the place of its turn's old one."""
        if not added:
            return self
        rows = np.frombuffer(b"".join([*added.values(), self.rows.data]), np.int8)
        arrivals = np.concatenate([list(added), self.arrivals])
        distinct, firsts = np.unique(arrivals, return_index=True)
        return Vectors(distinct, rows.reshape(len(arrivals), -1)[firsts])

    def without(self, arrivals: Sequence[int]) -> "Vectors":
        kept = np.isin(self.arrivals, arrivals, invert=True)
        return Vectors(self.arrivals[kept], self.rows[kept])


NO_VECTORS = Vectors(np.empty(0, np.int64), np.empty((0, 0), np.int8))


def as_bytes(vector: NDArray[np.float32]) -> bytes:
    """A quarter of the size. Only the direction matters, so the largest value becomes 127."""
    scale = 127 / max(float(np.abs(vector).max()), 1e-12)
    return bytes(np.rint(vector * scale).astype(np.int8))
