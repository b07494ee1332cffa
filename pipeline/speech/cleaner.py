"""Removes spoken noise from a turn, by deletion alone."""

import re
from collections.abc import Sequence

from pipeline.speech.tokens import TAG

_FILLERS = r"呃|嗯(?=\W*\w)|(?<![\w-])(?:uh+(?![\w-])|um+(?![\w-])(?! (?:acht|die|zu)\b))"


class Cleaner:
    """Deletes fillers and recognisers' tags."""

    def __init__(self, extra_fillers: Sequence[str] = (), protected: Sequence[str] = ()) -> None:
        fillers = "|".join([_FILLERS, *map(re.escape, extra_fillers)])
        self._filler = re.compile(rf"({fillers})[,.，。… ]*", re.IGNORECASE)
        self._protected = {word.lower() for word in protected}

    def clean(self, text: str) -> str:
        return self._filler.sub(
            lambda found: found[0] if found[1].lower() in self._protected else "", TAG.sub("", text)
        ).strip()
