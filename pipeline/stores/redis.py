"""How to reach Redis, and the name of every key."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis

from pipeline.errors import SetupError
from pipeline.settings import Settings

logger = logging.getLogger(__name__)
T = TypeVar("T")

DAY_S = 86_400
# As long as Kafka may still deliver a record from before an erase.
ERASURE_MEMORY_S = 8 * DAY_S
_RETRY_S = 0.25
_REPEAT_WARNING_S = 30


class Keys:
    """`v1` is the version of this layout. A session's cells carry their own."""

    def __init__(self, namespace: str) -> None:
        self.root = f"{namespace}:v1"

    def state(self, partition: int) -> str:
        """A hash: the owner's epoch, the checkpoint's number, the applied offsets."""
        return f"{self.root}:{partition}:state"

    def outbox(self, partition: int) -> str:
        """A list: for each recent batch, the records that Kafka may not have yet."""
        return f"{self.root}:{partition}:outbox"

    def known(self, partition: int) -> str:
        """A sorted set: the sessions that ClickHouse may know, by when they were last saved."""
        return f"{self.root}:{partition}:known"

    def timers(self, partition: int) -> str:
        """A sorted set: the open sessions, by when each must next be woken."""
        return f"{self.root}:{partition}:timers"

    def session(self, partition: int, session_id: str) -> str:
        """A hash of cells."""
        return f"{self.root}:{partition}:session:{session_id}"

    def staged(self, partition: int, session_id: str) -> str:
        """A hash of cells, read back from ClickHouse."""
        return f"{self.root}:{partition}:staged:{session_id}"

    def contribution(self, partition: int, session_id: str) -> str:
        """A hash with one field, the user's id: what the session adds to that user's memory."""
        return f"{self.root}:{partition}:memory:{session_id}"

    def sessions_of(self, user_id: str) -> str:
        """A sorted set of `partition:session_id`, by time."""
        return f"{self.root}:user:{user_id}"

    def erased_until(self, user_id: str) -> str:
        return f"{self.root}:erased:{user_id}"


def connect(settings: Settings) -> Redis:
    address = settings.redis_address
    trust = {"ssl_ca_certs": str(settings.ca_file)} if settings.ca_file else {}
    try:
        pool = BlockingConnectionPool.from_url(
            address,
            max_connections=32,
            timeout=None,
            socket_timeout=15,
            **(trust if address.startswith("rediss:") else {}),
        )
    except ValueError:
        raise SetupError("--redis-url must look like redis://:password@host:6379/0.") from None
    return Redis.from_pool(pool)


class Patience:
    """Retries for as long as Redis is down, full or read-only, and knows whether it is."""

    def __init__(self) -> None:
        self._waiting = 0
        self._warned = -float("inf")

    @property
    def reachable(self) -> bool:
        return not self._waiting

    async def __call__(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """The attempt must be safe to repeat: a timeout does not say whether it ran."""
        failed = False
        try:
            while True:
                try:
                    return await attempt()
                except (exceptions.RedisError, OSError) as error:
                    self._report(error)
                    self._waiting += not failed
                    failed = True
                await asyncio.sleep(_RETRY_S)
        finally:
            self._waiting -= failed

    def _report(self, error: Exception) -> None:
        if isinstance(error, exceptions.AuthenticationError | exceptions.NoPermissionError):
            raise SetupError("Redis refused the login: check --redis-url.") from None
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise SetupError("Redis's certificate is not trusted: check --ca-file.") from None
        if time.monotonic() - self._warned >= _REPEAT_WARNING_S:
            self._warned = time.monotonic()
            # The reply to a command may quote it, and so a conversation.
            harmless = isinstance(error, exceptions.ConnectionError)
            logger.warning("Waiting for Redis: %s", error if harmless else type(error).__name__)
