"""Conversations for a chaos run. Half of the turns have no id, so a repeat would show."""

import itertools
import json
import random
from collections.abc import Iterator
from typing import Any

from pipeline.kafka.producer import Outgoing
from pipeline.kafka.topics import home_partition

LAST_TURN = "last"
_LINES = {
    "user": [
        "Where is my parcel now?",
        "Can it come on Friday?",
        "我的快递到哪里了？",
        "能改地址吗？",
    ],
    "assistant": ["It left the depot.", "Friday is booked.", "已经到中转站了。", "地址已经改好。"],
}
_RETRIED, _REVISED, _ENDED, _BROKEN = 0.02, 0.01, 0.005, 0.002


class Traffic:
    def __init__(self, topic: str, sessions: int, partitions: int) -> None:
        self.turns = 0
        self.session_ids = [f"chaos-{number}" for number in range(sessions)]
        self._topic, self._partitions = topic, partitions
        self._random = random.Random(7)

    def steps(self) -> Iterator[list[Outgoing]]:
        """Each has one new turn, and now and then a record that goes with it."""
        for count in itertools.count():
            for number in range(len(self.session_ids)):
                self.turns += 1
                yield [self._outgoing(number, fields) for fields in self._step(count)]

    def last_turns(self) -> list[Outgoing]:
        self.turns += len(self.session_ids)
        fields = {"turn_id": LAST_TURN, "role": "user", "content": "Thank you."}
        return [self._outgoing(number, fields) for number in range(len(self.session_ids))]

    def _step(self, count: int) -> Iterator[dict[str, Any]]:
        role, chance = ("user", "assistant")[count % 2], self._random.random
        turn = {"role": role, "content": f"{self._random.choice(_LINES[role])} ({count})"}
        if chance() < 0.5:
            turn["turn_id"] = f"t{count}"
        yield turn
        if "turn_id" in turn and chance() < _RETRIED:
            yield turn
        if "turn_id" in turn and chance() < _REVISED:
            yield {"type": "revise", "turn_id": turn["turn_id"], "content": f"Revised ({count})"}
        if chance() < _ENDED:
            yield {"type": "end"}
        if chance() < _BROKEN:
            yield {"role": "robot", "content": "To be refused."}

    def _outgoing(self, number: int, fields: dict[str, Any]) -> Outgoing:
        session_id = self.session_ids[number]
        record = {"session_id": session_id, "user_id": f"user-{number // 2}", **fields}
        # One session in five comes from a producer with another partitioner.
        partition = home_partition(session_id, self._partitions) + (number % 5 == 0)
        value = json.dumps(record).encode()
        return Outgoing(self._topic, session_id.encode(), value, partition % self._partitions)
