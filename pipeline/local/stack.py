"""Starts the servers that the settings leave to this machine, and stops them afterwards."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from pipeline.errors import SetupError
from pipeline.local.servers import Kafka, Redis, Server
from pipeline.settings import Settings


@dataclass(frozen=True)
class Stack:
    """A server that the settings place elsewhere is never started, and has no `pid`.

    Nothing here restarts a server: give `started` to a `Supervisor` for that.
    """

    kafka: Kafka
    redis: Redis
    started: list[Server]


@contextmanager
def local_stack(settings: Settings) -> Iterator[Stack]:
    kafka = Kafka(settings.data_dir / "kafka", settings.kafka_port)
    redis = Redis(settings.data_dir / "redis", settings.redis_port)
    servers: list[Server] = []
    if not settings.redis_url.get_secret_value():
        servers.append(redis)
    if not settings.kafka_brokers:
        servers.append(kafka)
    with _claim(settings.data_dir), ExitStack() as running:
        for server in servers:
            server.check_port()  # Before any download, so that the refusal is quick.
        for server in servers:
            running.callback(server.stop)
            server.start()
        yield Stack(kafka, redis, servers)


@contextmanager
def _claim(data_dir: Path) -> Iterator[None]:
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = FileLock(data_dir / "stack.lock").acquire(blocking=False)
    except Timeout:
        raise SetupError(
            f"Another Turnstream is using {data_dir}: stop it, or choose another --data-dir."
        ) from None
    except OSError as error:
        raise SetupError(
            f"Cannot keep data in {data_dir} ({error.strerror}): choose another --data-dir."
        ) from None
    with lock:
        yield
