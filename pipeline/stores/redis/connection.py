"""How to reach Redis, and which of its errors pass."""

import re

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis

from pipeline.errors import SetupError, StoreError, TurnstreamError, UnavailableError
from pipeline.retry import UNTIL_IT_IS_BACK, Retrier, RetryPolicy
from pipeline.settings import Settings

# Redis is full, read-only, busy with a script, without its replicas, or unable to save.
_PASSING_REPLIES = (
    exceptions.OutOfMemoryError,
    exceptions.ReadOnlyError,
    exceptions.MasterDownError,
    exceptions.TryAgainError,
)
_PASSING_CODES = ("BUSY ", "MISCONF ", "NOREPLICAS ")


def connect_redis(settings: Settings) -> Redis:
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


def redis_retrier(policy: RetryPolicy = UNTIL_IT_IS_BACK) -> Retrier:
    return Retrier("Redis", _translate, policy)


def _translate(error: Exception) -> TurnstreamError | None:
    if not isinstance(error, exceptions.RedisError | OSError):
        return None
    if isinstance(error, exceptions.AuthenticationError | exceptions.NoPermissionError):
        return SetupError("Redis refused the login: check --redis-url.")
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return SetupError("Redis's certificate is not trusted: check --ca-file.")
    if isinstance(error, exceptions.ConnectionError | exceptions.TimeoutError | OSError):
        return UnavailableError(str(error) or type(error).__name__)
    # The reply to a command may quote it, so only its code is repeated.
    code = found[0] if (found := re.match("[A-Z]{3,}", str(error))) else type(error).__name__
    if isinstance(error, _PASSING_REPLIES) or str(error).startswith(_PASSING_CODES):
        return UnavailableError(code)
    return StoreError(f"Redis refused a command ({code}).")
