"""Sends whole data sets through the real stack, interleaved, and checks what comes out.

python -m benchmarks.interleaved FOLDER [SET...]
"""

import asyncio
import json
import sys
import tempfile
import time
from collections import Counter
from itertools import zip_longest
from pathlib import Path

from devtools.datasets import Record, load
from pipeline.cli.dev import running_pipeline
from pipeline.cli.sql import run_query
from pipeline.client import Client
from pipeline.kafka.reader import following
from pipeline.kafka.topics import Topics
from pipeline.local.servers import free_port
from pipeline.settings import Settings

_SETS = ["service_zh_crosswoz", "recall_en_locomo"]
_SETTLE_S = 300


def main(folder: str, *names: str) -> int:
    conversations = [each for name in names or _SETS for each in load(folder, name)]
    in_turn = zip_longest(*map(_records, conversations))
    records = [record for one_of_each in in_turn for record in one_of_each if record]
    with tempfile.TemporaryDirectory() as data_dir:
        ports = {"kafka_port": free_port(), "redis_port": free_port(), "http_port": 0}
        with running_pipeline(Settings(data_dir=Path(data_dir), **ports)) as running:
            last = asyncio.run(_last_contexts(running.settings, records))
            archived = _archived(running.settings, len(records))
    sent = Counter((record["session_id"], record["turn_id"]) for record in records)
    wrong = (sent - archived) + (archived - sent)
    over = [context for context in last.values() if context["tokens"] > context["budget"]]
    print(f"{len(records):,} turns sent, {archived.total():,} in ClickHouse, {len(wrong)} wrong")
    print(f"{len(last)} of {len(conversations)} sessions have a context, {len(over)} over budget")
    return int(bool(wrong or over))


def _records(conversation: Record) -> list[Record]:
    return [
        {
            **turn,
            "session_id": conversation["id"],
            "turn_id": turn["id"],
            "name": turn.get("speaker"),
        }
        for turn in conversation["turns"]
    ]


async def _last_contexts(settings: Settings, records: list[Record]) -> dict[str, Record]:
    awaited = {record["session_id"]: record["turn_id"] for record in records}
    last: dict[str, Record] = {}
    async with (
        following(settings, Topics(settings.namespace).context) as contexts,
        Client(settings) as client,
    ):
        for record in records:
            await client.send(record)
        async with asyncio.timeout(_SETTLE_S):
            while awaited:
                context = json.loads((await contexts.getone()).value)
                last[context["session_id"]] = context
                if awaited.get(context["session_id"]) == context["last_turn_id"]:
                    del awaited[context["session_id"]]
    return last


def _archived(settings: Settings, expected: int) -> Counter[tuple[str, str]]:
    deadline = time.monotonic() + _SETTLE_S
    while True:
        _, rows = run_query(settings, "SELECT session_id, turn_id FROM turns")
        if len(rows) >= expected or time.monotonic() > deadline:
            return Counter((session_id, turn_id) for session_id, turn_id in rows)
        time.sleep(1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
