"""Every error that Turnstream raises on purpose has one root, and says if a retry may succeed."""

import traceback


class TurnstreamError(Exception):
    retryable = False
    # The least wait before a retry, where the server has named one.
    retry_after_s = 0.0


class SetupError(TurnstreamError):
    """A setting, a port, a tool or a server is not as it must be. The message is one sentence."""


class InvalidRecord(TurnstreamError, ValueError):
    """A record that cannot be applied. `field` is the path to the part at fault, if one is."""

    def __init__(self, reason: str, field: str = "") -> None:
        super().__init__(f"{field}: {reason}" if field else reason)
        self.reason = reason
        self.field = field


class StoreError(TurnstreamError):
    """Kafka, Redis or ClickHouse refused a request, and would refuse it again."""


class UnavailableError(TurnstreamError):
    """A server is down, overloaded or out of reach."""

    retryable = True


def for_log(error: BaseException) -> str:
    """Another library's message may quote a conversation, so only its place is given."""
    if isinstance(error, TurnstreamError):
        return f"{type(error).__name__}: {error}"
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"
