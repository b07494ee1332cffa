"""Logging for the commands and workers. The client and the Engine leave it to their host."""

import logging

from pipeline.cli.wording import harmless

_REPEAT_WARNING_S = 30
_ROUTINE_KAFKA_ERRORS = {"NotLeaderForPartitionError", "GroupCoordinatorNotAvailableError"}


def log_to_stderr(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Harmless("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    handler.addFilter(_is_free_of_requests)
    handler.addFilter(_KafkaNews())
    logging.basicConfig(
        level=logging.ERROR if level == "error" else logging.WARNING,
        handlers=[handler],
    )
    logging.getLogger("pipeline").setLevel(level.upper())


class _Harmless(logging.Formatter):
    """A line can name a session, whose id a producer chose."""

    def format(self, record: logging.LogRecord) -> str:
        return harmless(super().format(record))


def _is_free_of_requests(record: logging.LogRecord) -> bool:
    """Below warning, libraries log whole requests. Some lower their own level when imported."""
    return record.levelno >= logging.WARNING or record.name.partition(".")[0] == "pipeline"


class _KafkaNews(logging.Filter):
    """aiokafka reports an outage dozens of times a second, and routine events as failures."""

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith("aiokafka"):
            return True
        template = str(record.msg)
        if _is_routine(record) or record.created < self._quiet_until.get(template, 0):
            return False
        self._quiet_until[template] = record.created + _REPEAT_WARNING_S
        return True


def _is_routine(record: logging.LogRecord) -> bool:
    kinds = (arg if isinstance(arg, type) else type(arg) for arg in record.args or ())
    return (
        any(kind.__name__ in _ROUTINE_KAFKA_ERRORS for kind in kinds)
        or str(record.msg).endswith("because it is rebalancing")
        # It raises this failure too, and we report that.
        or record.funcName == "bootstrap"
    )
