"""The topics: their names, their settings, and where a key belongs."""

import asyncio
import ssl
from functools import lru_cache
from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.conn import create_conn
from aiokafka.partitioner import murmur2

from pipeline.errors import SetupError
from pipeline.kafka.connection import connection_options, kafka_retrier
from pipeline.records.keys import bare_id
from pipeline.settings import Settings

MAX_RECORD_BYTES = 8 * 2**20
_MAX_BATCH_BYTES = MAX_RECORD_BYTES + 2**16  # Kafka's limit counts the framing too.
_HOUR_MS = 3_600_000

_INTERNAL = {
    "cleanup.policy": "delete",
    "max.message.bytes": _MAX_BATCH_BYTES,
    "retention.ms": 7 * 24 * _HOUR_MS,
    "segment.ms": 24 * _HOUR_MS,  # Retention removes only whole segments.
}
_SNAPSHOTS = {
    "cleanup.policy": "compact",
    "max.message.bytes": 1_048_588,  # Kafka's default, which every context is held under.
    # Compaction skips the open segment, and by default waits until half the log is stale.
    "segment.ms": _HOUR_MS,
    "segment.bytes": 128 * 2**20,
    "max.compaction.lag.ms": _HOUR_MS,
}


class Topics:
    def __init__(self, namespace: str) -> None:
        self.turns = f"{namespace}.turns"
        self.context = f"{namespace}.context"
        self.dead_letters = f"{namespace}.turns.dlq"
        self.inbox = f"{namespace}.inbox"
        self.jobs = f"{namespace}.jobs"
        self.log = f"{namespace}.log"


def key_partition(key: bytes, partitions: int) -> int:
    """Where Java's producer would put this key."""
    return _hash(key) % partitions


def home_key(session_id: str) -> bytes:
    """The Kafka key that reaches a session's home. Producers leave the tenant out of theirs."""
    return bare_id(session_id).encode()


def home_partition(session_id: str, partitions: int) -> int:
    return _hash(home_key(session_id)) % partitions


@lru_cache(maxsize=2**15)
def _hash(key: bytes) -> int:
    return int(murmur2(key)) & 0x7FFFFFFF


async def ensure_topics(settings: Settings) -> int:
    """Create the missing topics, check them all, and return the partition count of `turns`."""

    async def attempt() -> int:
        admin = AIOKafkaAdminClient(**connection_options(settings), request_timeout_ms=15_000)
        try:
            await _connect(admin, settings)
            return await _ensure_topics(admin, Topics(settings.namespace), settings.partitions)
        finally:
            await admin.close()

    return await kafka_retrier()(attempt)


async def _connect(admin: AIOKafkaAdminClient, settings: Settings) -> None:
    """aiokafka reports a refused password or certificate as a broker that is down, so ask again."""
    try:
        await admin.start()
    except errors.KafkaConnectionError:
        options = connection_options(settings)
        del options["bootstrap_servers"]
        host, port, _ = admin._client.hosts[0]
        try:
            (await create_conn(host, port, request_timeout_ms=5000, **options)).close()
        except ssl.SSLCertVerificationError as error:
            raise SetupError(
                f"Kafka's certificate is not trusted ({error.verify_message}): check --ca-file."
            ) from None
        except (errors.SaslAuthenticationFailed, errors.UnsupportedSaslMechanismError):
            raise SetupError(
                "Kafka refused the login: check --kafka-sasl, --kafka-username "
                "and --kafka-password."
            ) from None
        except (OSError, errors.KafkaError):
            pass
        raise


async def _ensure_topics(admin: AIOKafkaAdminClient, topics: Topics, partitions: int) -> int:
    wanted: dict[str, dict[str, Any]] = {
        topics.turns: {"cleanup.policy": "delete"},
        topics.context: _SNAPSHOTS,
        **dict.fromkeys([topics.dead_letters, topics.inbox, topics.jobs, topics.log], _INTERNAL),
    }
    counts = await _partition_counts(admin)
    # `turns` comes first and alone, so that workers which race agree on its partition count.
    for names in ([topics.turns], list(wanted)):
        missing = {name: wanted[name] for name in names if name not in counts}
        if missing:
            await _create(admin, missing, counts.get(topics.turns, partitions))
            counts = await _wait_until_listed(admin, names)
    for name in (topics.inbox, topics.log):
        if counts[name] != counts[topics.turns]:
            raise SetupError(
                f"{name} has {counts[name]} partitions and {topics.turns} has "
                f"{counts[topics.turns]}, but they must have the same number."
            )
    for name, config in (await _configs(admin, list(wanted))).items():
        _check(name, config, wanted[name])
    return counts[topics.turns]


async def _partition_counts(admin: AIOKafkaAdminClient) -> dict[str, int]:
    # Asking for topics by name would make some brokers create them, with the wrong settings.
    listed = await admin.describe_topics()
    return {topic["topic"]: len(topic["partitions"]) for topic in listed if topic["partitions"]}


async def _wait_until_listed(admin: AIOKafkaAdminClient, names: list[str]) -> dict[str, int]:
    async with asyncio.timeout(10):
        while True:
            counts = await _partition_counts(admin)
            if all(name in counts for name in names):
                return counts
            await asyncio.sleep(0.02)


async def _create(
    admin: AIOKafkaAdminClient, configs: dict[str, dict[str, Any]], partitions: int
) -> None:
    requests = []
    for name, config in configs.items():
        request = NewTopic(name, partitions, 1, None, {key: str(config[key]) for key in config})
        request.replication_factor = -1  # The broker's default, which the constructor refuses.
        requests.append(request)
    for name, code, message in (await admin.create_topics(requests)).topic_errors:
        if code != errors.TopicAlreadyExistsError.errno:
            _raise_for(code, f"Kafka refused to create {name}", message)


async def _configs(admin: AIOKafkaAdminClient, names: list[str]) -> dict[str, dict[str, str]]:
    keys = dict.fromkeys(["cleanup.policy", "max.message.bytes"])
    resources = [ConfigResource(ConfigResourceType.TOPIC, name, keys) for name in names]
    configs = {}
    for response in await admin.describe_configs(resources):
        for code, message, _, name, entries in response.resources:
            _raise_for(code, f"Kafka refused to show the settings of {name}", message)
            configs[name] = {key: value for key, value, *_ in entries}
    return configs


def _raise_for(code: int, refusal: str, message: str | None) -> None:
    if code:
        error = errors.for_code(code)()
        if error.retriable:
            raise error
        raise SetupError(f"{refusal}: {(message or type(error).__name__).rstrip('.')}.")


def _check(name: str, config: dict[str, str], wanted: dict[str, Any]) -> None:
    policy = wanted["cleanup.policy"]
    if ("compact" in config["cleanup.policy"]) != (policy == "compact"):
        raise SetupError(
            f"{name} has cleanup.policy={config['cleanup.policy']}, but it needs {policy}."
        )
    size = wanted.get("max.message.bytes", 0)
    if int(config["max.message.bytes"]) < size:
        raise SetupError(
            f"{name} has max.message.bytes={config['max.message.bytes']}, "
            f"but it needs at least {size}."
        )
