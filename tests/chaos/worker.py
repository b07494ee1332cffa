"""`turnstream worker`, with two additions for chaos runs.

SIGUSR1 makes its sends hang, as on a dead link. With CHAOS_ACK_FIRST set it has the very bug that
the run must be able to find: it acks a batch before sending it.
"""

import asyncio
import os
import signal
from collections.abc import Sequence
from typing import Any
from unittest.mock import patch

from pipeline.cli import main
from pipeline.kafka.consumer import Delivery, Outgoing, Stream
from pipeline.workers.sessions.partition import Partition

ACK_FIRST = "CHAOS_ACK_FIRST"
_make_durable = Partition._make_durable


async def _hang(stream: Stream, records: Sequence[Outgoing]) -> None:
    await asyncio.Event().wait()


async def _ack_first(partition: Partition, taken: list[Delivery], *rest: Any) -> None:
    save = partition._store.save

    async def save_and_ack(*arguments: Any) -> None:
        await save(*arguments)
        partition._resources.stream.ack(taken)

    with patch.object(partition._store, "save", save_and_ack):
        await _make_durable(partition, taken, *rest)


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, lambda *_: patch.object(Stream, "send", _hang).start())
    if os.environ.get(ACK_FIRST):
        patch.object(Partition, "_make_durable", _ack_first).start()
    main()
