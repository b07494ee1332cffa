"""Splits a file into its JSON values: a value a line, or values laid out over many lines."""

import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

import msgspec

from pipeline.errors import SetupError
from pipeline.records.parsing import decode_json, has_registry_prefix

_GAP = re.compile(r"[\s,\ufeff]*")
_MORE_FOLLOWS = ("[", "{", ",")
_BLANK = " \t\n\ufeff\x1a"
# A byte that is not UTF-8 is kept as it came, for its record to be refused or dead-lettered whole.
_KEEP_BYTES = "surrogateescape"


class JsonValue(NamedTuple):
    """`raw` may be anything but blank. `listed` marks an item of an array that fills the file."""

    line: int
    raw: bytes
    listed: bool = False


def text_lines(source: BinaryIO) -> Iterator[str]:
    lines = io.TextIOWrapper(source, encoding="utf-8-sig", errors=_KEEP_BYTES)
    first = lines.readline()
    if first.startswith("PK\x03\x04"):
        raise SetupError(
            "The input is a workbook or a zip file: save it as CSV UTF-8, or unpack it."
        )
    start = _bytes(first[:8])
    if b"\0" in start and not (has_registry_prefix(start) and start[5:6] == b"{"):
        raise SetupError("The input is not UTF-8 text: if it is UTF-16, save it as UTF-8.")
    return itertools.chain([first] if first else [], lines)


def parsed(raw: bytes) -> Any:
    """The value, or None if it is not JSON."""
    try:
        return decode_json(raw)
    except (ValueError, msgspec.MsgspecError, RecursionError):
        return None


def values(text: Iterable[str]) -> Iterator[JsonValue]:
    """JSON Lines are given as they arrive. Any other layout is read and checked whole first."""
    lines = enumerate(text, 1)
    filled = ((number, line) for number, line in lines if line.strip(_BLANK))
    head = list(itertools.islice(filled, 1))
    if head and not head[0][1].lstrip(_BLANK).startswith(("[", "{")):
        head += itertools.islice(filled, 1)
        # Read a line at a time, a document under a title would be taken only in part.
        if len(head) == 2 and head[1][1].strip(_BLANK) in ("[", "{"):
            raise SetupError(f"Line {head[0][0]} is not JSON: remove what stands around the data.")
    elif head and _may_open_a_document(head[0][1]):
        head += itertools.islice(filled, 1)
        if len(head) == 2 and not _is_a_broken_line_then_a_whole_one(head[0][1], head[1][1]):
            (start, first), (following, second) = head
            opening = "\n" * (start - 1) + first + "\n" * (following - start - 1) + second
            yield from list(_document(opening + "".join(line for _, line in lines)))
            return
    for number, line in itertools.chain(head, filled):
        yield JsonValue(number, _bytes(line.strip(_BLANK)))


def _bytes(text: str) -> bytes:
    return text.encode(errors=_KEEP_BYTES)


def _may_open_a_document(line: str) -> bool:
    text = line.strip(_BLANK)
    return text.startswith(("[", "{")) and text.endswith(_MORE_FOLLOWS)


def _is_a_broken_line_then_a_whole_one(first: str, second: str) -> bool:
    return first[0] == second[0] == "{" and parsed(_bytes(second)) is not None


def _document(text: str) -> Iterator[JsonValue]:
    decoder = json.JSONDecoder()
    position, line, counted, in_array = 0, 1, 0, False
    while (position := _past_gap(text, position)) < len(text) or in_array:
        if text.startswith("]" if in_array else "[", position):
            position, in_array = position + 1, not in_array
            continue
        line, counted = line + text.count("\n", counted, position), position
        try:
            _, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            reason = "it ends early" if error.pos == len(text) else error.msg.removesuffix(" at")
            raise SetupError(f"The input is not JSON at line {error.lineno}: {reason}.") from None
        except (RecursionError, ValueError):
            raise SetupError(f"The value at line {line} is too deep or too long.") from None
        yield JsonValue(line, _bytes(text[position:end]), in_array)
        position = end


def _past_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position
