"""What a session remembers of a request that asked for a reply."""

import zlib
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from msgspec import Struct
from msgspec.json import decode, encode

from pipeline.records.content import Instruction
from pipeline.turns.turn import Turn

# Raw deflate, with the window that is quickest to set up.
_SMALL_WINDOW = -9


class Asked(Struct, array_like=True, frozen=True):
    """With the session's state, enough to build the same request again. It holds no text."""

    turn_id: str
    # The positions of the recalled turns, packed, since the head is written at every change.
    recalled: bytes
    # Whether it left room for a tool loop.
    leaves_room: bool


class SentRequest(NamedTuple):
    """Kept in memory until its answer comes, which seldom needs it."""

    asked: Asked
    prompt: Sequence[Instruction]
    notes: Sequence[str]
    turns: Sequence[Turn]
    # The head's fields at the time.
    arrivals: int
    start: int
    revision: int
    applied: dict[int, tuple[int, float]]


def pack(positions: Sequence[int]) -> bytes:
    gaps = [later - earlier for earlier, later in pairwise([0, *positions])]
    return zlib.compress(encode(gaps), wbits=_SMALL_WINDOW) if gaps else b""


def unpack(packed: bytes) -> Iterable[int]:
    return accumulate(decode(zlib.decompress(packed, wbits=_SMALL_WINDOW), type=list[int]))


def opening_checksum(prompt: Sequence[Instruction], notes: Sequence[str]) -> int:
    return zlib.crc32(encode((prompt, notes)))


def checksum_after(checksum: int, turns: Iterable[Turn]) -> int:
    for turn in turns:
        shown = turn.role, turn.name, turn.content, turn.results, turn.interrupted
        checksum = zlib.crc32(encode(shown), checksum)
    return checksum
