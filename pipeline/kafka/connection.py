"""How to reach the cluster."""

import asyncio
import logging
import ssl
import time
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, TypeVar

from aiokafka import errors

from pipeline.errors import SetupError
from pipeline.settings import Settings

logger = logging.getLogger(__name__)
T = TypeVar("T")
_RETRY_S = 0.5
_REPEAT_WARNING_S = 30


def connection_options(settings: Settings) -> dict[str, Any]:
    """Keyword arguments for any aiokafka client. Also keeps record values out of its logs."""
    _quieten_client_logs()
    options: dict[str, Any] = {
        "bootstrap_servers": settings.bootstrap_servers,
        "security_protocol": "SSL" if settings.kafka_tls else "PLAINTEXT",
    }
    if settings.kafka_tls:
        try:
            options["ssl_context"] = ssl.create_default_context(cafile=settings.ca_file)
        except OSError:
            raise SetupError(f"Cannot read PEM certificates from {settings.ca_file}.") from None
    if settings.kafka_sasl != "none":
        password = settings.kafka_password.get_secret_value()
        if not (settings.kafka_username and password):
            raise SetupError("--kafka-sasl needs --kafka-username and --kafka-password.")
        options |= {
            "security_protocol": "SASL_SSL" if settings.kafka_tls else "SASL_PLAINTEXT",
            "sasl_mechanism": settings.kafka_sasl.upper(),
            "sasl_plain_username": settings.kafka_username,
            "sasl_plain_password": password,
        }
    return options


class _NewsOnly(logging.Filter):
    """aiokafka reports an outage dozens of times a second, and routine events as failures."""

    _ROUTINE = (errors.NotLeaderForPartitionError, errors.GroupCoordinatorNotAvailableError)

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[object, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if any(arg in self._ROUTINE or type(arg) in self._ROUTINE for arg in record.args or ()):
            return False
        if str(record.msg).endswith("because it is rebalancing"):
            return False
        if record.created < self._quiet_until.get(record.msg, 0):
            return False
        self._quiet_until[record.msg] = record.created + _REPEAT_WARNING_S
        return True


@cache
def _quieten_client_logs() -> None:
    logging.getLogger("aiokafka").setLevel(logging.WARNING)
    news_only = _NewsOnly()
    for name in list(logging.root.manager.loggerDict):
        if name.startswith("aiokafka"):
            logging.getLogger(name).addFilter(news_only)


def is_passing(error: BaseException) -> bool:
    """Whether the same request may succeed later."""
    if isinstance(error, errors.KafkaError):
        return bool(error.retriable) or isinstance(error, errors.KafkaTimeoutError)
    return isinstance(error, OSError)


async def patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    """Try again for as long as Kafka is down."""
    warned = -float("inf")
    while True:
        try:
            return await attempt()
        except Exception as error:
            if not is_passing(error):
                raise
            if time.monotonic() - warned >= _REPEAT_WARNING_S:
                warned = time.monotonic()
                logger.warning("Waiting for Kafka: %s", error or type(error).__name__)
        await asyncio.sleep(_RETRY_S)
