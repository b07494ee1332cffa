"""A stock Faust agent that forwards each turn as a record of the size given."""

import asyncio
import sys

import faust
import uvloop

from benchmarks.speed.peers import READY_FILE
from benchmarks.speed.peers.consumer import BATCH_BYTES, naming
from pipeline.kafka.topics import Topics
from pipeline.settings import Settings


async def main(size: int) -> None:
    settings = Settings()
    topics = Topics(settings.namespace)
    app = faust.App(
        settings.namespace,
        broker=f"kafka://{settings.bootstrap_servers[0]}",
        datadir=settings.data_dir,
        producer_max_batch_size=BATCH_BYTES,
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
    )
    contexts = app.topic(topics.context, key_serializer="raw", value_serializer="raw")

    @app.agent(app.topic(topics.turns, key_serializer="raw"))
    async def forward(stream: faust.Stream) -> None:
        async for key, turn in stream.items():
            value = turn["content"].encode().ljust(size)
            await contexts.send(key=key, value=value, headers=naming(turn))

    await app.start()
    (settings.data_dir / READY_FILE).touch()
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
