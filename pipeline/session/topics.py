"""Notices when the user moves to another topic, or back to an earlier one.

A logistic model weighs what the turn does (asks for something new, points back, answers) and how
many of its words the current topic has already used. `training/topics.py` fits the weights.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from typing import Protocol

import msgspec

from pipeline.session.topic_cues import CUE_TERMS, SUBJECT_OF, cues, objects

_WEIGHTS = msgspec.json.decode(
    files(__package__).joinpath("topic_weights.json").read_bytes(), type=dict[str, dict[str, float]]
)
_CHINESE = re.compile(r"[\u4e00-\u9fff]")
# A turn shows what it does at its start, and an answer shows what it invites at its end.
_TURN_CHARACTERS = 400
_ANSWER_CHARACTERS = 120
_TERMS = 120
_TURNS_COMPARED = 12
_ANSWER_CUES = frozenset(["offers_more", "done", "asks_what", "question", "commits"])
_PREFACE_CUES = frozenset(["accepts", "agrees", "declines", "thanks", "greets", "moves_on", "chats"])
_SENTENCE = re.compile(r"[^.!?。！？]+[.!?。！？]*")
_OPENING_CUES = frozenset(["wants", "seeks", "asks_help", "asks_exists", "asks_how", "complains"])


class Said(Protocol):
    """A turn, as far as topics go. `topic` counts the changes up to and including it."""

    @property
    def role(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def terms(self) -> Sequence[str]: ...
    @property
    def topic(self) -> int: ...


def changes_topic(turn: Said, recent: Sequence[Said]) -> bool:
    """Whether a user turn leaves the topic of the turns before it, which come oldest first."""
    weights = _WEIGHTS[language(turn.text)]
    return sum(weights.get(name, 0) * value for name, value in features(turn, recent).items()) > 0


def language(text: str) -> str:
    """Which weights apply: the same cue is not equally telling in both languages."""
    return "zh" if _CHINESE.search(text, 0, _TURN_CHARACTERS) else "en"


def features(turn: Said, recent: Sequence[Said]) -> dict[str, float]:
    """What the model weighs. Empty if there is no topic to leave or the turn names nothing new."""
    content = _content(turn)
    if not content or not recent:
        return {}
    topic = recent[-1].topic
    current = [s for s in recent[-_TURNS_COMPARED:] if s.topic == topic and s.role != "tool"]
    asked = [said for said in current if said.role == "user"]
    if all(CUE_TERMS.issuperset(said.terms[:_TERMS]) for said in asked):
        return {}  # Greetings are no topic.
    by_user = _shared(content, asked)
    new = content - by_user - _shared(content, [s for s in current if s.role != "user"])
    preface, did = _preface_and_point(turn.text[:_TURN_CHARACTERS])
    found = dict.fromkeys(did, 1.0)
    found.update((f"preface_{cue}", 1) for cue in preface & _PREFACE_CUES)
    found["bias"] = 1
    found["length"] = math.log(len(content))
    found["long"] = max(0, math.log(len(content) / (8 if language(turn.text) == "en" else 24)))
    found["nothing_new"] = not new
    found["new_share"] = len(new) / len(content)
    found["new_to_user"] = 1 - len(by_user) / len(content)
    found["new_count"] = math.log1p(min(len(new), 4))
    found["starts_new"] = next(term for term in turn.terms if term in content) in new
    found["just_begun"] = len(asked) == 1
    found["digits"] = any(term.isdigit() for term in turn.terms[:_TERMS])
    if did & _OPENING_CUES:
        found["opens"] = 1
        found["opens_new"] = found["new_share"]
        found["opens_more"] = not did.isdisjoint(("adds", "moves_on", "next"))
        if wanted := objects(turn.text[:_TURN_CHARACTERS]):
            found["object_new"] = wanted <= new
            found["object_new_to_user"] = wanted.isdisjoint(by_user)
            found["object_old"] = wanted.isdisjoint(new)
    if current[-1].role == "assistant":
        answer = current[-1]
        invited = cues(answer.text[-_ANSWER_CHARACTERS:]) & _ANSWER_CUES
        found.update((f"after_{cue}", 1) for cue in invited)
        found["answers"] = "offers_more" not in invited and invited >= {"asks_what", "question"}
        echoed = content.intersection(answer.terms[:_TERMS])
        found["echoes"] = bool(echoed)
        found["echoed_share"] = len(echoed) / len(content)
    else:
        found["unanswered"] = 1
    if subjects := _subjects(content):
        held = _subjects({term for said in current for term in said.terms[:_TERMS]})
        found["new_subject"] = not subjects <= held
        found["same_subject"] = not subjects.isdisjoint(held)
    return found


def resumed_topic(turn: Said, earlier: Sequence[Said]) -> int | None:
    """The earlier topic that a turn which changes the topic returns to, if any."""
    content = _content(turn)
    subjects = _subjects(content)
    wanted = content | {term for term, subject in SUBJECT_OF.items() if subject in subjects}
    shared: dict[int, set[str]] = {}
    for said in earlier:
        if said.role != "tool" and (common := wanted.intersection(said.terms[:_TERMS])):
            shared.setdefault(said.topic, set()).update(SUBJECT_OF.get(t, t) for t in common)
    spread = Counter(term for common in shared.values() for term in common)
    if earlier:
        shared.pop(earlier[-1].topic, None)

    def evidence(topic: int) -> float:
        # A word that several topics used points to none of them, but a subject keeps its weight.
        return sum(3 if term in subjects else 1 / spread[term] for term in shared[topic])

    best = max(reversed(shared), key=evidence, default=None)
    if best is None:
        return None
    if "goes_back" in cues(turn.text[:_TURN_CHARACTERS]):
        return best
    return best if evidence(best) >= min(3, max(1, len(content) / 2)) else None


def _preface_and_point(text: str) -> tuple[set[str], set[str]]:
    """The cues before and from the first request, for "That's great. Find me a cab."."""
    sentences = [cues(sentence) for sentence in _SENTENCE.findall(text)]
    first = next((i for i, found in enumerate(sentences) if found & _OPENING_CUES), 0)
    return set().union(*sentences[:first]), set().union(*sentences[first:])


def _content(said: Said) -> set[str]:
    return {term for term in said.terms[:_TERMS] if term not in CUE_TERMS and not term.isdigit()}


def _shared(content: set[str], turns: Sequence[Said]) -> set[str]:
    shared: set[str] = set()
    for said in turns:
        shared |= content.intersection(said.terms[:_TERMS])
    return shared


def _subjects(content: set[str]) -> set[str]:
    return {SUBJECT_OF[term] for term in SUBJECT_OF.keys() & content}
