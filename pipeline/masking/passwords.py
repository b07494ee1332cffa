"""Tells a password from the other words that follow "password"."""

import re

from pipeline.masking.masks import BLANK
from pipeline.masking.numbers import NUMBER_WORD

_CLOSING = {'"': '"', "'": "'", "`": "`", "“": "”", "‘": "’", "「": "」"}
_LONGEST = 200
_SHORTEST = 4
TOKEN = re.compile(rf"[!-~]{{1,{20 * _LONGEST}}}")
_TRAILING = ".,;:?)]}\"'`\\"
_NEXT_FIELD = re.compile(r"[&;,][a-z_]+[=:]|</|[\"'][,}]")
_LETTER = (
    rf"(?:(?:capital|(?:upper|lower) ?case|small|big) |[大小]写的?)?(?:(?:{NUMBER_WORD}|[a-z]"
    r"|[0-9]++|underscore|dash|dot|at(?: sign)?|hash|star|dollar(?: sign)?"
    r"|exclamation(?: mark| point)?)"
    r"(?![a-z0-9'’])|[零幺一二三四五六七八九]|下划线|感叹号|井号|艾特)"
)
_SPELLED = re.compile(rf"(?:[a-z]{{2,20}},? )?{_LETTER}(?:[ ,，、.-]{{0,2}}{_LETTER}){{2,63}}")
_AFTERWORD = (
    r"(?:and |but |please|thank|i think|(?:yesterday|today|earlier|(?:just )?now|instead"
    r"|(?:last|this) (?:night|week|month|year|morning|time))\b)"
)
_CLAUSE_END = re.compile(rf"[\n,，。;!吧了啊]|\.(?![a-z])|</| ?\Z| {_AFTERWORD}")
_PHRASE = re.compile(
    rf"[a-z][a-z_]{{2,30}}(?: (?!{_AFTERWORD})[a-z0-9]{{1,30}}){{0,23}}(?={_CLAUSE_END.pattern})"
)
_SYMBOL_INSIDE = re.compile(r"[!@#$%^&*+~][a-z]|[a-z][@#$%^&+~]")
_NO_PASSWORD = re.compile(
    r"https?:|www\.|[^@]+@[a-z0-9.-]+\.[a-z]{2,}\Z|[$<{%][{(a-z_]+[})>%]?\Z|\$\{|[a-z_.$]+[(\[]"
    r"|[a-z_]+=.|[$£€][0-9.,]+\Z"
    r"|[0-9]+(?:-[0-9]+|\+|-?(?:char|digit|min|hour|day|time)[a-z]*|st|nd|rd|th)\Z|[*x•.]+\Z"
    r"|(?:self|os|args|settings|config|request)\."
)
# What is said about a password, or in place of giving one.
_ORDINARY = re.compile(
    r"""(?:[a-z]{2,}(?:ed|ing|ly|[ai]ble|n't|tion|less)|a|an|the|my|your|our|his|her|their|this|that|it|i
    |you|we|they|me|is|was|are|be|been|has|have|do|does|did|can|cannot|will|not|no|nope|never|none
    |null|nil|true|false|yes|yeah|yep|ok|okay|sure|fine|good|great|bad|wrong|right|correct|incorrect
    |invalid|valid|weak|strong|short|long|old|new|same|different|too|very|so|also|still|now|already
    |always|only|just|case|empty|blank|lost|forgot|forgotten|unknown|stolen|broken|gone|hidden|safe
    |secure|insecure|private|sensitive|simple|easy|hard|complex|ready|set|reset|sent|done|due|about
    |on|in|at|to|for|of|with|from|under|over|out|what|why|how|where|when|which|who|there|here|hi
    |hello|hey|thanks|thank|sorry|please|wait|hold|help|stop|cancel|skip|bye|agent|human|hmm|one
    |moment|string|str|optional|mandatory|necessary|important|temporary|unique|successful|active
    |something|somewhere|below|above|again|change|update|error|field|policy|written|shown|kept
    |problem|issue|trouble|mine|these|those|neither|default|continue|proceed|login|comply|check
    |test|match|work|unlock|another|today|yesterday)\Z""",
    re.VERBOSE,
)
_STATED = re.compile(
    r"[:=是为成]|\A>\Z|\b(?:is|was|be|s)\b(?! changed| (?:re)?set)|(?:changed|set) to"
)
_NEW_CLAUSE = re.compile(r"[,.。，\n]")
# As in password_reset.html, or a list of names in code.
_ANOTHER_WORD = re.compile(r"""(?:[_.-][a-z_]*|["'`)]*[,.][\s"'`*]*|\s*\n\s*)\Z""")


def password_at(text: str, folded: str, start: int, link: str) -> int | None:
    """Where it ends. `link` is what stands between it and its label."""
    if _ANOTHER_WORD.match(link):
        return None
    if closing := _CLOSING.get(link[-1:]):
        end = folded.find(closing, start, start + _LONGEST)
        value = folded[start : max(end, start)]
        is_opening = link.count(closing) != 1 or not link.startswith(closing)
        if is_opening and value and BLANK not in value and "\n" not in value:
            return None if _ORDINARY.match(value) or _NO_PASSWORD.match(value) else end
    is_stated = bool(_STATED.search(link)) and not _NEW_CLAUSE.search(link.rstrip(", \n"))
    if is_stated and (spelled := _SPELLED.match(folded, start)):
        return max(spelled.end(), token_end(folded, start))
    end = token_end(folded, start)
    # Capitals alone are too little to go by, unless the sentence says that this is it.
    if is_strong((text if is_stated else folded)[start:end], folded[start:end]):
        return end
    return phrase_end(folded, start) if is_stated else None


def token_end(folded: str, start: int) -> int:
    token = match[0] if (match := TOKEN.match(folded, start)) else ""
    return start + len(_NEXT_FIELD.split(token, maxsplit=1)[0].rstrip(_TRAILING).removesuffix("**"))


def is_strong(token: str, folded: str) -> bool:
    """Whether it could not be a word."""
    if len(token) < _SHORTEST or _NO_PASSWORD.match(folded):
        return False
    mixed = token[1:] != token[1:].lower() and token != token.upper()
    return mixed or any(map(str.isdigit, folded)) or bool(_SYMBOL_INSIDE.search(folded[:_LONGEST]))


def ends_clause(folded: str, position: int) -> bool:
    return bool(_CLAUSE_END.match(folded, position))


def word_end(folded: str, start: int) -> int | None:
    """Of one plain word that ends its clause. Several would be a purpose: "to regain access"."""
    end = phrase_end(folded, start)
    return end if end and " " not in folded[start:end] else None


def is_unusual_word(token: str) -> bool:
    return len(token) >= _SHORTEST and token.isalpha() and not _ORDINARY.match(token)


def place_of_second_part(folded: str, first_end: int) -> int | None:
    """As in "p@ss w0rd"."""
    if not folded.startswith(" ", first_end):
        return None
    end = token_end(folded, first_end + 1)
    part = folded[first_end + 1 : end]
    is_part = part.isalnum() and not part.isdigit() and is_strong(part, part)
    return first_end + 1 if is_part and ends_clause(folded, end) else None


def phrase_end(folded: str, start: int) -> int | None:
    """Of plain words that run to the end of their clause, as in "it is sunshine"."""
    match = _PHRASE.match(folded, start)
    if match is None or len(match[0]) < _SHORTEST:
        return None
    words = match[0].split()
    ordinary = sum(bool(_ORDINARY.match(word)) for word in words)
    if ordinary == 0 or (len(words) >= 4 * ordinary and not re.search(r"\b[a-z]{1,3}\b", match[0])):
        return match.end()
    return None
