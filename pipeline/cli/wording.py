"""Text for people at a terminal."""

import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def harmless(text: str) -> str:
    """Without the characters by which a conversation could command the terminal."""
    return _CONTROLS.sub("\ufffd", text)


def one_line(text: str, longest: int) -> str:
    line = harmless(" ".join(text.split()))
    return line if len(line) <= longest else line[: longest - 1] + "…"
