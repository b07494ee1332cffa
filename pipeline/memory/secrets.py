"""Masks users' memory, which may have been stored while nothing was masked."""

import re
from collections.abc import Collection

from msgspec.structs import replace

from pipeline.masking.detector import Detector
from pipeline.masking.masks import PASSWORD, Found, fold
from pipeline.masking.secrets import NO_SECRETS, Secrets
from pipeline.memory.contributions import Contribution, UserHistory
from pipeline.records.jobs import Memory

# A pin has this label when nothing that pins know of named it, and "password" is such a word.
_UNNAMED = "code: "
_LIKE_A_PASSWORD = re.compile(r"(?=\S*[a-z])\S*[A-Z]\S*|[a-z]{4,}[0-9]+")


def masked_history(history: UserHistory, detector: Detector | None) -> UserHistory:
    if detector is None:
        return history
    contributions = [
        each if each.masked else masked_contribution(each, detector)
        for each in history.contributions
    ]
    return replace(history, contributions=contributions)


def masked_contribution(
    contribution: Contribution, detector: Detector, known: Secrets = NO_SECRETS
) -> Contribution:
    memory = contribution.memory
    searched = memory.facts if contribution.masked else ()
    return replace(contribution, memory=masked_memory(memory, detector, known, searched))


def masked_memory(
    memory: Memory, detector: Detector, known: Secrets, searched: Collection[str]
) -> Memory:
    """The `searched` facts come from turns that were read whole, so their labels need no guess."""
    for text in (*memory.preferences, *memory.facts, *memory.tasks, memory.summary):
        if text in searched:
            text = text.removeprefix(_UNNAMED)
        elif text.startswith(_UNNAMED) and _LIKE_A_PASSWORD.fullmatch(text, len(_UNNAMED)):
            shaped = detector.find(text)
            known = known.plus([*shaped, Found(PASSWORD, fold(text.removeprefix(_UNNAMED)))])
        known = known.plus(detector.find_in_notes(text))
    if not known:
        return memory
    return replace(
        memory,
        preferences=[known.mask(each) for each in memory.preferences],
        facts=[known.mask_entry(each) for each in memory.facts],
        tasks=[known.mask(each) for each in memory.tasks],
        summary=known.mask(memory.summary),
    )
