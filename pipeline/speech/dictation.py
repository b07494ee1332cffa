"""Writes a number that was dictated in pieces as one word: "48, 20, 20", 幺三八, "double five"."""

import re

_UNITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
_TEENS = ["ten", "eleven", "twelve", "thirteen", "fourteen"]
_TEENS += ["fifteen", "sixteen", "seventeen", "eighteen", "nineteen"]
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_VALUE = (
    {word: value for value, word in enumerate(_UNITS + _TEENS)}
    | {word: 20 + 10 * index for index, word in enumerate(_TENS)}
    | {"oh": 0, "o": 0}
)
_REPEATS = {"double": 2, "triple": 3}
_CHINESE = str.maketrans("零〇洞幺一二两三四五六七拐八九", "000112234567789")

_PIECE = re.compile(
    rf"""(?P<chinese_tens>[二三四五六七八九]?十(?:[一二三四五六七八九](?!十))?)
    |(?P<chinese>[零〇洞幺一二两三四五六七拐八九])
    |(?P<dash>杠|\b(?i:dash|hyphen)\b)
    |(?<![\w'’$£€¥@])(?:
        (?P<words>(?i:
            (?:{"|".join(_TENS)})(?:[ -](?:{"|".join(_UNITS[1:])}))?
            |{"|".join(_TEENS + _UNITS)}|oh|double|triple|hundred))
        |(?P<digits>(?<![0-9][.,:/])[0-9]{{1,6}}(?![.,:/][0-9]))
        |(?P<letters>(?!OK|ID|[AP]M|NO|IS)[A-Z]{{1,2}}[0-9]{{0,5}}|[a-z])
    )(?![\w'’%@])""",
    re.VERBOSE | re.ASCII,
)
_GAP = re.compile(r"-?|[,，、。…]{0,2} {0,2}|\.{1,3} ")
# What follows a count, a price or a time: its number is no part of the code before it.
_COUNTED = re.compile(
    r" ?[个件元块毛点号月日年天周岁次位人张台份分秒折百千万亿下起直定共样些般会]"
    r"| (?:[ap]\.?m|o'clock|of|more|moment|sec(?:ond)?|minute|hour|day|week|month|year|night|time"
    r"|item|piece|people|dollar|pound|euro|percent|thousand|million)s?\b",
    re.IGNORECASE,
)
# These are ordinary words too, so they count only inside a number.
_NEVER_FIRST = frozenset(["a", "i", "I", "dash", "hyphen", "杠", "hundred"])
_NEVER_LAST = _NEVER_FIRST - {"hundred"} | {"double", "triple"}
_SHORTEST = 3
_LONGEST = 40


def join_dictated(text: str) -> str:
    """The text with each dictated number or code written as one word of digits and capitals."""
    parts: list[str] = []
    done = 0
    for run in _runs(text):
        pieces = _trim(run, text)
        if len(pieces) < 2 or _is_written_whole(pieces, text):
            continue
        code = _spell(pieces)
        if _SHORTEST <= len(code) <= _LONGEST:
            parts += [text[done : pieces[0].start()], code]
            done = pieces[-1].end()
    return "".join([*parts, text[done:]])


def _runs(text: str) -> list[list[re.Match[str]]]:
    runs: list[list[re.Match[str]]] = []
    for piece in _PIECE.finditer(text):
        if runs and _continues(runs[-1][-1], piece, text):
            runs[-1].append(piece)
        else:
            runs.append([piece])
    return [run for run in runs if len(run) > 1]


def _continues(last: re.Match[str], piece: re.Match[str], text: str) -> bool:
    gap = _GAP.fullmatch(text, last.end(), piece.start())
    if gap is None:
        return False
    # Two long groups with a comma between them are a list.
    long_groups = all(len(each["digits"] or "") > 4 for each in (last, piece))
    return not (long_groups and gap[0].strip(" -"))


def _trim(run: list[re.Match[str]], text: str) -> list[re.Match[str]]:
    first, end = 0, len(run)
    if _COUNTED.match(text, run[-1].end()):
        end -= 1
        # A number that runs straight into its unit is a quantity or a date: 二零二五年.
        if run[-1].lastgroup == "chinese" and text[run[-1].end()] == "年":
            return []
    while first < end and _is_ordinary_word(run[first], run[min(first + 1, end - 1)], text):
        first += 1
    while first < end and run[end - 1][0] in _NEVER_LAST:
        end -= 1
    return run[first:end]


def _is_ordinary_word(piece: re.Match[str], following: re.Match[str], text: str) -> bool:
    if piece[0].lower() == "oh":
        return text.startswith(",", piece.end())
    spelling = piece[0] == "a" and following.lastgroup == "letters" and following[0].islower()
    return piece[0] in _NEVER_FIRST and not (spelling and following is not piece)


def _is_written_whole(pieces: list[re.Match[str]], text: str) -> bool:
    """Whether the recogniser has already made one word of it, as in 510-383-5100 or QX-70418."""
    groups = text[pieces[0].start() : pieces[-1].end()].split("-")
    return (
        len(groups) == len(pieces)
        and all(piece.lastgroup in ("digits", "letters") for piece in pieces)
        and max(map(len, groups)) > 2
    )


def _spell(pieces: list[re.Match[str]]) -> str:
    code = ""
    times = 1
    for index, piece in enumerate(pieces):
        word = piece[0].lower()
        if word in _REPEATS:
            times = _REPEATS[word]
            continue
        if word == "hundred":
            # "Two hundred five" is 205, but "eight hundred five five five" starts with 800.
            rest = pieces[index + 1 :] if index == len(pieces) - 2 else []
            written = "0" * (2 - sum(len(_write(last)) for last in rest))
        elif word == "o" and not code[-1:].isdigit() and index:
            written = "O"
        else:
            written = _write(piece)
        code += written[:1] * (times - 1) + written
        times = 1
    return code


def _write(piece: re.Match[str]) -> str:
    said = piece[0]
    match piece.lastgroup:
        case "chinese":
            return said.translate(_CHINESE)
        case "chinese_tens":
            tens, _, units = said.translate(_CHINESE).partition("十")
            return (tens or "1") + (units or "0")
        case "dash":
            return "-"
        case "words":
            return str(sum(_VALUE.get(word, 0) for word in re.split("[ -]", said.lower())))
        case _:
            return "0" if said == "o" else said.upper()
