"""Values that stay verbatim after their turn has left the window."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import msgspec
from msgspec.structs import replace

from pipeline.session.pin_corrections import is_replacement, is_withdrawn
from pipeline.session.pin_labels import label_before
from pipeline.session.pin_values import Value, identifiers, json_fragments, levels, may_hold_value
from pipeline.speech.numbers import join_dictated

MOST_PINS = 64
MOST_PER_TURN = 24
MOST_PER_TOOL_RESULT = 12
MOST_JSON_PINS = 4
_LONGEST_MATCH = 200
# Of a longer turn, this many characters are read at each end.
_READ_AT_EACH_END = 16_000
# A turn with more values than this is a listing, and few of them will matter.
_LISTING = 8
_REMEMBERED_MISTAKES = 4
_SHORTEST_LINE_TOKENS = 4
_AUTHORITY = {"user": 2, "assistant": 1}
_WHITESPACE = re.compile(r"[\s,，。]")


class Pin(msgspec.Struct, frozen=True, omit_defaults=True):
    value: str
    label: str
    role: str
    turn_id: str
    # A correction replaces a value of its own kind: "order", "phone", "level", "json" and so on.
    kind: str = "code"
    # Nothing said what it is, or it was one of many.
    minor: bool = False
    # Given in place of an earlier value that the turn did not name. Merging settles which.
    corrects: bool = False
    # The values that it replaced. They are never shown, and an echo does not bring them back.
    replaced: tuple[str, ...] = ()


def find_pins(
    text: str,
    *,
    role: str,
    turn_id: str,
    asked: str = "",
    spoken: bool = False,
    patterns: Sequence[re.Pattern[str]] = (),
) -> list[Pin]:
    """The values in one turn, in order. `asked`, the turn before, may say what a bare one is."""
    text = _both_ends(text)
    if spoken:
        text = join_dictated(text)
    if not (patterns or may_hold_value(text)):
        return []
    most = MOST_PER_TURN if role in _AUTHORITY else MOST_PER_TOOL_RESULT
    values = _values(text, asked if role == "user" else "", patterns, most)
    listing = len(values) > _LISTING
    pins = [
        Pin(text[v.start : v.end], v.label, role, turn_id, v.kind, listing or not v.named)
        for v in values
    ]
    if pins and not listing and role in _AUTHORITY:
        pins = _mark_corrections(pins, values, text)
    pins += [
        Pin(text[v.start : v.end], v.label, role, turn_id, v.kind)
        for v in islice(json_fragments(text), MOST_JSON_PINS)
    ]
    return pins


def merge_pins(held: list[Pin], found: list[Pin]) -> list[Pin]:
    """The session's pins, oldest first, after a turn in which `found` were found."""
    if not found:
        return list(held)
    turn_id = found[0].turn_id
    pins = [pin for pin in held if pin.turn_id != turn_id or not _went_on(pin, found)]
    for pin in found:
        pins = _add(pins, pin)
    if any(pin.kind == "json" for pin in found):
        fragments = [index for index in _best_first(pins) if pins[index].kind == "json"]
        for index in sorted(fragments[MOST_JSON_PINS:], reverse=True):
            del pins[index]
    if len(pins) > MOST_PINS:
        pins = [pins[index] for index in sorted(_best_first(pins)[:MOST_PINS])]
    return pins


def choose_pins(pins: Sequence[Pin], room: int, count: Callable[[str], int]) -> list[Pin]:
    """The best pins whose lines, with a token for each line end, fit `room`. Oldest first."""
    chosen = []
    for index in _best_first(pins):
        if room < _SHORTEST_LINE_TOKENS:
            break
        cost = count(pin_line(pins[index])) + 1
        if cost <= room:
            room -= cost
            chosen.append(index)
    return [pins[index] for index in sorted(chosen)]


def pin_line(pin: Pin) -> str:
    """The pin as the model reads it. It is conversation text, to be quoted like any other."""
    return f"{pin.label}: {pin.value}"


def _both_ends(text: str) -> str:
    if len(text) <= 2 * _READ_AT_EACH_END:
        return text
    # Half an identifier is worse than none, so the words that the cuts fall in are left out.
    head = _WHITESPACE.split(text[_READ_AT_EACH_END::-1], maxsplit=1)[-1][::-1]
    tail = _WHITESPACE.split(text[-_READ_AT_EACH_END:], maxsplit=1)[-1]
    return f"{head}\n…\n{tail}"


def _values(text: str, asked: str, patterns: Sequence[re.Pattern[str]], most: int) -> list[Value]:
    custom = [value for pattern in patterns for value in islice(_matches(pattern, text), most)]
    built_in = [
        value
        for value in (*levels(text), *identifiers(text, asked))
        if not any(value.start < other.end and other.start < value.end for other in custom)
    ]
    if len(built_in) > most:
        built_in.sort(key=lambda value: not value.named)
    distinct: dict[str, Value] = {}
    for value in custom + built_in:
        distinct.setdefault(text[value.start : value.end], value)
    return sorted(islice(distinct.values(), most))


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[Value]:
    """An operator's matches. A named group, if there is one, is the value and gives the label."""
    for match in pattern.finditer(text):
        start, end = match.span(match.lastgroup or 0)
        if not 0 < end - start <= _LONGEST_MATCH:
            continue
        if match.lastgroup:
            yield Value(start, end, match.lastgroup.replace("_", " "), match.lastgroup, named=True)
        else:
            label = label_before(text, start)
            words, family = label[:2] if label else ("code", "")
            yield Value(start, end, words, family or "code", named=True)


def _mark_corrections(pins: list[Pin], values: list[Value], text: str) -> list[Pin]:
    withdrawn = [
        pin
        for pin, value in zip(pins, values, strict=True)
        if is_withdrawn(text, value.start, value.end)
    ]
    marked: list[Pin] = []
    for pin, value in zip(pins, values, strict=True):
        if pin in withdrawn:
            continue
        if wrong := next((old for old in withdrawn if _same_kind(old, pin)), None):
            pin = _succeed(wrong, pin)
        elif is_replacement(text, value.start, value.end, pin.role):
            pin = replace(pin, corrects=True)
        marked.append(pin)
    # With nothing in its place, "it's not QX-70418" may as well be a complaint about that order.
    replaced = {value for pin in marked for value in pin.replaced}
    return marked + [pin for pin in withdrawn if pin.value not in replaced]


def _went_on(old: Pin, found: list[Pin]) -> bool:
    """Whether a later segment of the same spoken turn went on with the number."""
    return any(new.value.startswith(old.value) and new.value != old.value for new in found)


def _add(pins: list[Pin], new: Pin) -> list[Pin]:
    key = _key(new.value)
    is_echo = new.role != "user" and new.kind != "level"
    if is_echo and any(key == _key(old) for pin in pins for old in pin.replaced):
        return pins
    # Only values that end alike are worth comparing.
    endings = (key[-1:], key[-1:].upper(), "-", " ")
    twin = next((p for p in pins if p.value.endswith(endings) and _key(p.value) == key), None)
    outdated = _outdated(pins, new, twin)
    if twin and not outdated and _authority(new) <= _authority(twin):
        if twin.minor and not new.minor:
            better = replace(twin, label=new.label, kind=new.kind, minor=False)
            return [better if pin is twin else pin for pin in pins]
        return pins
    if twin:
        new = _inherit(twin, new)
    for old in outdated:
        new = _succeed(old, new)
    kept = [pin for pin in pins if pin is not twin and pin not in outdated]
    if new.role == "user":
        kept = [_forgive(pin, key) if pin.replaced else pin for pin in kept]
    return [*kept, replace(new, corrects=False)]


def _forgive(pin: Pin, key: str) -> Pin:
    """The pin without its objection to a value that the user has stated again."""
    return replace(pin, replaced=tuple(old for old in pin.replaced if _key(old) != key))


def _outdated(pins: list[Pin], new: Pin, twin: Pin | None) -> list[Pin]:
    """The held pins that `new` takes the place of."""
    if not (new.replaced or new.corrects or new.kind == "level"):
        return []
    open_to_it = [pin for pin in pins if pin is not twin and _authority(pin) <= _authority(new)]
    if new.kind == "level":
        return [pin for pin in open_to_it if pin.kind == "level"]
    if new.replaced:
        wrong = {_key(value) for value in new.replaced}
        return [pin for pin in open_to_it if _key(pin.value) in wrong]
    alike = [pin for pin in reversed(open_to_it) if _same_kind(pin, new)]
    slips = [pin for pin in alike if _is_slip(pin.value, new.value)]
    # Picking one of the values already on the table corrects none of them.
    own = [] if twin else [pin for pin in alike if pin.role == new.role]
    return (slips or [pin for pin in own if pin.label == new.label] or own)[:1]


def _same_kind(old: Pin, new: Pin) -> bool:
    if "json" in (old.kind, new.kind):
        return False
    if "code" not in (old.kind, new.kind):
        return old.kind == new.kind
    return _shape(old.value) == _shape(new.value) or _is_slip(old.value, new.value)


def _shape(value: str) -> str:
    return "".join("0" if character.isdigit() else "a" for character in _key(value))


def _is_slip(old: str, new: str) -> bool:
    """Whether two values differ by no more than a mistyped, missing or swapped character or two."""
    old, new = _key(old), _key(new)
    shortest = min(len(old), len(new))
    head = next((i for i in range(shortest) if old[i] != new[i]), shortest)
    tail = next((i for i in range(shortest - head) if old[~i] != new[~i]), shortest - head)
    return max(len(old), len(new)) - head - tail <= 2 < shortest


def _succeed(old: Pin, new: Pin) -> Pin:
    replaced = dict.fromkeys((*old.replaced, *new.replaced, old.value))
    replaced.pop(new.value, None)
    return replace(_inherit(old, new), replaced=tuple(replaced)[-_REMEMBERED_MISTAKES:])


def _inherit(old: Pin, new: Pin) -> Pin:
    """`new`, called what `old` was called unless it has a name of its own."""
    if new.label in ("code", new.kind) or (new.kind == "code" and old.kind != "code"):
        new = replace(new, label=old.label, kind=old.kind, minor=old.minor and new.minor)
    return replace(new, replaced=new.replaced or old.replaced)


def _key(value: str) -> str:
    return value.lower().replace("-", "").replace(" ", "")


def _authority(pin: Pin) -> int:
    return _AUTHORITY.get(pin.role, 0)


def _best_first(pins: Sequence[Pin]) -> list[int]:
    def worth(index: int) -> tuple[bool, bool, int, bool, int]:
        pin = pins[index]
        # One fragment can take the room of twenty identifiers, so it comes after them.
        return pin.role in _AUTHORITY, pin.kind != "json", _authority(pin), not pin.minor, index

    return sorted(range(len(pins)), key=worth, reverse=True)
