"""A plain aiokafka loop that forwards each turn as a record of the size given."""

import sys

import uvloop

from benchmarks.speed.peers.consumer import consume
from pipeline.settings import Settings


def main(size: int) -> None:
    async def forward(turns: list[dict], _: bool) -> bytes:
        return turns[-1]["content"].encode().ljust(size)

    uvloop.run(consume(Settings(), forward))


if __name__ == "__main__":
    main(int(sys.argv[1]))
