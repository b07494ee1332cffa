"""A user's memory: one contribution from each of their sessions, merged when it is read."""

import hashlib
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from pipeline.records.jobs import Memory

MOST_SESSIONS = 50
_MOST_OF_A_KIND = 20


class Contribution(Struct, omit_defaults=True):
    """`started` and `ended` are the times of the session's first and last records.

    Its `obsolete` entries are fingerprints: their text is another session's, which may be erased.
    """

    session_id: str
    started: float
    ended: float
    memory: Memory
    # Its secrets were masked when it was written.
    masked: bool = False


class UserHistory(Struct):
    """What is known of a user when one of their sessions starts."""

    contributions: list[Contribution] = []
    erased_until: float = 0.0


def ended_after(history: UserHistory, time: float) -> UserHistory:
    """Replayed sessions may have no times. Those never expire, and keep the order given."""
    kept = (each for each in history.contributions if not each.ended or each.ended > time)
    ordered = [replace(each, ended=each.ended or place) for place, each in enumerate(kept)]
    return UserHistory(ordered, history.erased_until)


def current_entries(history: UserHistory) -> dict[str, Contribution]:
    """Each session's entries that no later one repeats or outdates, oldest session first.

    They stay apart so that erasing a session can take its own along.
    """
    newest_first = sorted(
        (each for each in history.contributions if each.started >= history.erased_until),
        key=lambda each: (each.ended, each.session_id),
        reverse=True,
    )[:MOST_SESSIONS]
    spent: set[str] = set()
    so_far = Memory()
    kept: list[Contribution] = []
    for each in newest_first:
        memory = Memory(
            _fresh(each.memory.preferences, spent, so_far.preferences),
            _fresh(each.memory.facts, spent, so_far.facts),
            _fresh(each.memory.tasks, spent, so_far.tasks),
            "" if so_far.summary else each.memory.summary,
        )
        so_far.summary += memory.summary
        spent.update(each.memory.obsolete)
        if memory != Memory():
            kept.append(replace(each, memory=memory))
    return {each.session_id: each for each in reversed(kept)}


def merged(contributions: Iterable[Contribution]) -> Memory:
    whole = Memory()
    for each in sorted(contributions, key=lambda each: (each.ended, each.session_id)):
        whole.preferences += each.memory.preferences
        whole.facts += each.memory.facts
        whole.tasks += each.memory.tasks
        whole.summary = each.memory.summary or whole.summary
    return whole


def fingerprint(entry: str) -> str:
    return hashlib.blake2b(" ".join(entry.casefold().split()).encode(), digest_size=8).hexdigest()


def _fresh(entries: list[str], spent: set[str], so_far: list[str]) -> list[str]:
    fresh: list[str] = []
    for entry in reversed(entries):
        if len(so_far) < _MOST_OF_A_KIND and (mark := fingerprint(entry)) not in spent:
            spent.add(mark)
            so_far.append(entry)
            fresh.insert(0, entry)
    return fresh
