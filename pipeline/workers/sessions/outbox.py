"""All that a batch must send. It is saved with the batch's state, so a crash cannot lose it."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Raw, Struct

from pipeline.kafka.producer import Outgoing
from pipeline.kafka.topics import Topics
from pipeline.records.internal import InboxMessage, LogEntry, Refused, encode, pack
from pipeline.records.jobs import Job
from pipeline.records.keys import bare_id
from pipeline.records.outbound import DeadLetter

_LOG_RECORD_BYTES = 2**20


class _OutboxRecord(Struct, array_like=True):
    topic: str
    key: str
    partition: int | None
    value: Raw


class Outbox(Struct):
    """It holds no contexts, which are large and can be built again."""

    records: list[_OutboxRecord] = []

    def add_jobs(self, topics: Topics, jobs: Iterable[Job]) -> None:
        self.records += [
            _OutboxRecord(topics.jobs, job.session_id, None, Raw(pack(job))) for job in jobs
        ]

    def add_inbox_messages(self, topics: Topics, messages: Iterable[InboxMessage]) -> None:
        self.records += [
            _OutboxRecord(topics.inbox, bare_id(m.session_id), None, Raw(pack(m))) for m in messages
        ]

    def add_log(
        self, topics: Topics, partition: int, entries: list[LogEntry], refused: list[DeadLetter]
    ) -> None:
        for letter in refused:
            self.records.append(
                _OutboxRecord(topics.dead_letters, letter.session_id, None, Raw(encode(letter)))
            )
        for group in _groups([*map(Refused, refused), *entries]):
            self.records.append(_OutboxRecord(topics.log, "", partition, Raw(pack(*group))))

    def outgoing(self) -> list[Outgoing]:
        return [
            Outgoing(r.topic, r.key.encode(), bytes(r.value), r.partition) for r in self.records
        ]

    def dump(self) -> str:
        return encode(self).decode() if self.records else ""

    @classmethod
    def load(cls, saved: bytes) -> "Outbox":
        return msgspec.json.decode(saved, type=cls)


def _groups(entries: list[LogEntry]) -> Iterator[list[Raw]]:
    """As few records as can hold the entries, since each record has a cost of its own."""
    group: list[Raw] = []
    size = 0
    for encoded in map(encode, entries):
        if group and size + len(encoded) > _LOG_RECORD_BYTES:
            yield group
            group, size = [], 0
        group.append(Raw(encoded))
        size += len(encoded)
    if group:
        yield group
