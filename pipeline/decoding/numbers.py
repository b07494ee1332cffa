"""Numbers and flags in quotes, as spreadsheets, forms and shell scripts write them."""

import re
from typing import Any

_NUMBER = re.compile(r"[+-]?[0-9]{1,18}(\.[0-9]*)?([eE][+-]?[0-9]{1,2})?|[+-]?\.[0-9]+")
_NUMERIC = ("budget", "confidence", "no_speech_prob", "start_ms", "end_ms")
_FLAGS = ("final", "end_of_turn", "interrupted", "is_error")
_NESTED = ("voice", "usage", "prompt_tokens_details", "input_tokens_details")
_WORDS = {"": None, "true": True, "false": False}


def unquote_numbers(fields: dict[str, Any]) -> bool:
    """In place, and only in the fields that hold numbers or flags. False if there were none."""
    changed = False
    for key, value in fields.items():
        if isinstance(value, dict) and key in _NESTED:
            changed |= unquote_numbers(value)
        elif isinstance(value, str) and (key in _NUMERIC + _FLAGS or key.endswith("_tokens")):
            text = value.strip().lower()
            if text in _WORDS:
                fields[key], changed = _WORDS[text], True
            elif _NUMBER.fullmatch(text):
                number = float(text)
                fields[key], changed = int(number) if number.is_integer() else number, True
    return changed
