"""Text for people at a terminal or a spreadsheet."""

import re

# Control characters, and those that override the direction of the text after them.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Those of them that JSON may hold unescaped, in UTF-8.
_CONTROLS_IN_JSON = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]")
_FORMULA = re.compile(r"""(?<![^\t\n])(?=[ "]*(?:[=+@-]|＝|＋|－|＠))[^\t\n]*""".encode())
_NUMBER = re.compile(rb"[+-](?:\d+\.?\d*(?:[eE][+-]?\d+)?|inf|nan)")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def harmless(text: str) -> str:
    """Without the characters by which a conversation could command the terminal."""
    return _CONTROLS.sub("\ufffd", text)


def harmless_json(value: bytes) -> bytes:
    """The same JSON, with those characters escaped."""
    if not any(first_byte in value for first_byte in b"\x7f\xc2\xe2"):
        return value
    return _CONTROLS_IN_JSON.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), value)


def without_formulas(table: bytes) -> bytes:
    """Tab-separated text, with an apostrophe before each cell that a spreadsheet would run."""
    return _FORMULA.sub(
        lambda cell: cell[0] if _NUMBER.fullmatch(cell[0]) else b"'" + cell[0], table
    )


def one_line(text: str, longest: int) -> str:
    line = harmless(" ".join(text.split()))
    return line if len(line) <= longest else line[: longest - 1] + "…"
