"""The tokens in a text, and an estimate of them that errs high."""

from collections.abc import Callable, Iterable
from operator import mul

TokenCounter = Callable[[str], int]
# Some tokenizers give long blank or unknown runs away, and a context has a size in bytes too.
_MOST_CHARACTERS_PER_TOKEN = 16

# The estimate sorts characters into classes by their first UTF-8 byte, then counts classes and
# short runs of them, which takes a few passes in C. Later entries override earlier ones.
_CLASSES: list[tuple[str, Iterable[int]]] = [
    (".", range(0x80)),
    ("a", range(ord("a"), ord("z") + 1)),
    ("z", b"jkqxz"),  # Rare in English: a sign of another language or a random string.
    ("A", range(ord("A"), ord("Z") + 1)),
    ("0", b"0123456789"),
    (" ", b" "),
    ("n", b"\n"),
    ("L", range(0xC0, 0xCE)),  # Accented Latin, which also splits the word around it.
    ("G", range(0xCE, 0xE2)),  # Greek, Hebrew, Arabic, Indic scripts, Thai.
    ("R", range(0xD0, 0xD4)),  # Cyrillic.
    ("S", [0xE2]),  # Symbols.
    ("H", range(0xE4, 0xEF)),  # Chinese and Korean.
    (".", [0xE3, 0xEF]),  # Kana and full-width punctuation.
    ("E", range(0xF0, 0x100)),  # Emoji and rare Chinese characters.
]
_CLASS_BY_BYTE = {byte: ord(name) for name, members in _CLASSES for byte in members}
_TO_CLASSES = bytes.maketrans(bytes(_CLASS_BY_BYTE), bytes(_CLASS_BY_BYTE.values()))
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))

# Hundredths of a token. They are set to cover the most wasteful of six common tokenizers on each
# kind of text, with 30% to spare on English, code and JSON for recent Claude models.
_START_COST = 60
_ASCII_COSTS = [
    (b"a", 15),
    (b"z", 86),
    (b"A", 30),
    (b"0", 60),
    (b" ", 20),
    (b".", 108),
    (b"n", 100),
    (b" a", 60),
    (b"aaaaaaaa", 100),
    (b"AA", 56),
    (b"aA", 190),
    (b"a0", 70),
    (b"0a", 70),
    (b"A0", 75),
    (b"0A", 85),
]
_ALL_COSTS = [*_ASCII_COSTS, (b"L", 230), (b"G", 110), (b"R", 45)]
_ALL_COSTS += [(b"S", 200), (b"H", 133), (b"E", 250)]
_ASCII_PATTERNS = [pattern for pattern, _ in _ASCII_COSTS]
_PATTERNS, _COSTS = zip(*_ALL_COSTS, strict=True)


def count_text_tokens(text: str, count: TokenCounter) -> int:
    return max(count(text), len(text) // _MOST_CHARACTERS_PER_TOKEN)


def estimate_tokens(text: str) -> int:
    """A count that errs high. A newline between two texts adds at most one to their sum."""
    if not text:
        return 0
    classes = text.encode(errors="surrogatepass").translate(_TO_CLASSES, _CONTINUATION_BYTES)
    # A leading newline may join an empty text to this one, and must then cost only its one token.
    hundredths = 0 if text[0] == "\n" else _START_COST
    counts = map(classes.count, _ASCII_PATTERNS if text.isascii() else _PATTERNS)
    hundredths += sum(map(mul, counts, _COSTS))
    return -(-hundredths // 100)
