"""Values that stay verbatim after their turn has left the window."""

import re
from collections.abc import Callable, Sequence

import msgspec

_CODE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_@.-]{3,80}[A-Za-z0-9]")
_RANK = {"user": 0, "assistant": 1}


class Pin(msgspec.Struct, frozen=True, omit_defaults=True):
    value: str
    label: str
    role: str
    turn_id: str


def find_pins(
    text: str,
    *,
    role: str,
    turn_id: str,
    asked: str = "",
    spoken: bool = False,
    patterns: Sequence[re.Pattern[str]] = (),
) -> list[Pin]:
    values = [match[0] for pattern in patterns for match in pattern.finditer(text)]
    values += [code for code in _CODE.findall(text) if re.search("[0-9@]", code)]
    return [Pin(value, "code", role, turn_id) for value in values[:16]]


def merge_pins(held: list[Pin], found: list[Pin]) -> list[Pin]:
    known = {pin.value for pin in held}
    return _fit(held + [pin for pin in found if pin.value not in known], 48, lambda _: 1)


def choose_pins(pins: Sequence[Pin], room: int, count: Callable[[str], int]) -> list[Pin]:
    return _fit(pins, room, lambda pin: count(pin_line(pin)) + 1)


def pin_line(pin: Pin) -> str:
    return f"{pin.label}: {pin.value}"


def _fit(pins: Sequence[Pin], room: int, cost: Callable[[Pin], int]) -> list[Pin]:
    kept = []
    for index in sorted(range(len(pins)), key=lambda i: (_RANK.get(pins[i].role, 2), -i)):
        if (size := cost(pins[index])) <= room:
            room -= size
            kept.append(index)
    return [pins[index] for index in sorted(kept)]
