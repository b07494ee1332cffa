"""Drives one session as a worker would, with a dictionary for Redis and jobs done on the spot."""

import dataclasses
import json
from collections import Counter
from types import SimpleNamespace

from pipeline.context.build import build
from pipeline.decoding import decode
from pipeline.engine.config import engine_config
from pipeline.records.events import Origin
from pipeline.records.jobs import (
    Memory,
    MemoryJob,
    MemoryResult,
    SummaryJob,
    SummaryResult,
    VectorResult,
)
from pipeline.session import cells, machine
from pipeline.session.background import request_jobs
from pipeline.session.state import Changes, Session
from pipeline.settings import Settings

START = 1_800_000_000.0
CONFIG = engine_config(Settings.model_construct())


def result_of(job, dimensions=2):
    """The summary is the lines themselves, so a test can see what was summarised."""
    stamp = job.session_id, job.revision, job.through
    match job:
        case SummaryJob():
            text = "\n".join(filter(None, [job.previous, *(line.text for line in job.lines)]))
            return SummaryResult(*stamp, text, "test", 0.0)
        case MemoryJob():
            summary = " ".join([job.summary, *(line.text for line in job.lines)]).strip()
            return MemoryResult(*stamp, Memory(facts=job.pins, summary=summary))
    rows = [bytes([len(text) % 127, 1]) * (dimensions // 2) for text in job.texts]
    return VectorResult(*stamp, job.arrivals, "test", rows)


def as_object(context):
    pinned = [SimpleNamespace(**pin) for pin in context["pinned"]]
    return SimpleNamespace(**{**context, "pinned": pinned})


class Chat:
    """Without `builds`, no context is built until one is asked for."""

    def __init__(
        self,
        session_id="s",
        *,
        history=machine.NO_HISTORY,
        slow_jobs=False,
        builds=True,
        dimensions=2,
        **config,
    ):
        self.session = Session(session_id, dataclasses.replace(CONFIG, **config))
        self.history, self.slow_jobs = history, slow_jobs
        self.builds, self.dimensions, self.bytes_written = builds, dimensions, 0
        self.now = START
        self.offsets = Counter()
        self.store, self.jobs, self.dropped = {}, [], []
        # Each value that `reply_to` has taken, as a responder would see them.
        self.asked = []

    def record(self, *, partition=0, sent=None, **fields):
        """A record as Kafka would hold it, to be delivered when the test likes."""
        self.offsets[partition] += 1
        origin = Origin(partition, self.offsets[partition], self.now if sent is None else sent)
        return json.dumps({"session_id": self.session.id, **fields}).encode(), origin

    def deliver(self, record):
        value, origin = record
        machine.apply(self.session, decode(value), origin, self.now, self.history)
        return self.settle()

    def send(self, **fields):
        return self.deliver(self.record(**fields))

    def user(self, content, turn_id=None, **fields):
        return self.send(role="user", content=content, turn_id=turn_id, **fields)

    def bot(self, content, turn_id=None, **fields):
        return self.send(role="assistant", content=content, turn_id=turn_id, **fields)

    def say(self, content, turn_id=None, **voice):
        return self.user(content, turn_id, voice=voice)

    def call(self, *call_ids, **fields):
        calls = [{"type": "tool_use", "id": i, "name": "look_up", "input": {}} for i in call_ids]
        return self.bot(calls, **fields)

    def result(self, call_id, turn_id=None, content="found", **fields):
        return self.send(
            role="tool", tool_call_id=call_id, content=content, turn_id=turn_id, **fields
        )

    def revise(self, turn_id, content, **fields):
        return self.send(type="revise", turn_id=turn_id, content=content, **fields)

    def small_talk(self, rounds):
        for _ in range(rounds):
            self.user("and is that fine")
            context = self.bot("it is")
        return context

    def wait(self, seconds):
        end = self.now + seconds
        while (wake := machine.next_wake(self.session)) is not None and wake <= end:
            self.now = max(self.now, wake)
            machine.wake(self.session, self.now)
            self.settle()
            assert machine.next_wake(self.session) != wake, "a timer fired and stayed set"
        self.now = end
        return self.context

    def finish(self, job):
        machine.take_result(self.session, result_of(job, self.dimensions))
        return self.settle()

    def settle(self):
        while jobs := request_jobs(self.session, self.now):
            if self.slow_jobs:
                self.jobs += jobs
                break
            for job in jobs:
                machine.take_result(self.session, result_of(job, self.dimensions))
        self._save()
        if not self.builds:
            return None
        context = self.context
        if context.reply_to and self.asked[-1:] != [context.reply_to]:
            self.asked.append(context.reply_to)
        return context

    def loaded(self):
        return cells.load(self.session.id, self.session.config, self.store)

    @property
    def context(self):
        return as_object(build(self.session).context)

    @property
    def request_text(self):
        return json.dumps(self.context.request, ensure_ascii=False)

    @property
    def transcript(self):
        return [turn.text for turn in self.session.turns if turn.visible]

    @property
    def ids(self):
        return [turn.id for turn in self.session.turns]

    @property
    def summary_jobs(self):
        return [job for job in self.jobs if isinstance(job, SummaryJob)]

    def _save(self):
        changes = self.session.changes
        if changes.erased:
            self.store.clear()
        for name, value in cells.changed_cells(self.session).items():
            self.bytes_written += len(name) + len(value)
            if value == cells.GONE:
                self.store.pop(name, None)
            else:
                self.store[name] = value
        self.dropped += changes.dropped_speech
        self.session.changes = Changes()
