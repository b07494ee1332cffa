"""A user's memory, as an application reads it."""

from datetime import UTC, datetime
from typing import TypedDict

from pipeline.memory.contributions import UserHistory, current_entries, fingerprint
from pipeline.records.keys import bare_id


class Fact(TypedDict):
    id: str
    text: str
    since: str
    session_id: str
    replaced_by: str | None


class PastSession(TypedDict):
    id: str
    started: str
    ended: str
    summary: str


class UserMemory(TypedDict):
    facts: list[Fact]
    sessions: list[PastSession]


def list_memory(history: UserHistory) -> UserMemory:
    """Oldest first. A fact that a later session outdated is left out."""
    facts = [
        Fact(
            id=fingerprint(text),
            text=text,
            since=_iso(each.ended),
            session_id=bare_id(each.session_id),
            replaced_by=None,
        )
        for each in current_entries(history).values()
        for text in (*each.memory.preferences, *each.memory.facts, *each.memory.tasks)
    ]
    sessions = [
        PastSession(
            id=bare_id(each.session_id),
            started=_iso(each.started),
            ended=_iso(each.ended),
            summary=each.memory.summary,
        )
        for each in sorted(history.contributions, key=lambda each: each.ended)
    ]
    return UserMemory(facts=facts, sessions=sessions)


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
