"""All that a batch must send. It is saved with the batch's state, so a crash cannot lose it."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Raw, Struct

from pipeline.agents.sender import Outgoing
from pipeline.records.internal import Entry, Mail, Refused, encode, pack
from pipeline.records.jobs import Job
from pipeline.records.outbound import DeadLetter
from pipeline.stores.kafka import Topics

_LOG_RECORD_BYTES = 2**20


class _Record(Struct, array_like=True):
    topic: str
    key: str
    partition: int | None
    value: Raw


class Outbox(Struct):
    """It holds no contexts, which are large and can be built again."""

    records: list[_Record] = []

    def add_jobs(self, topics: Topics, jobs: Iterable[Job]) -> None:
        self.records += [_Record(topics.jobs, job.session_id, None, Raw(pack(job))) for job in jobs]

    def add_mail(self, topics: Topics, mail: Iterable[Mail]) -> None:
        self.records += [_Record(topics.inbox, m.session_id, None, Raw(pack(m))) for m in mail]

    def add_log(
        self, topics: Topics, partition: int, entries: list[Entry], refused: list[DeadLetter]
    ) -> None:
        for letter in refused:
            self.records.append(
                _Record(topics.dead_letters, letter.session_id, None, Raw(encode(letter)))
            )
        for group in _groups([*map(Refused, refused), *entries]):
            self.records.append(_Record(topics.log, "", partition, Raw(pack(*group))))

    def outgoing(self) -> list[Outgoing]:
        return [
            Outgoing(r.topic, r.key.encode(), bytes(r.value), r.partition) for r in self.records
        ]

    def dump(self) -> str:
        return encode(self).decode() if self.records else ""

    @classmethod
    def load(cls, saved: bytes) -> "Outbox":
        return msgspec.json.decode(saved, type=cls)


def _groups(entries: list[Entry]) -> Iterator[list[Raw]]:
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
