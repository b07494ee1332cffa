"""The one retry loop. Only an error that says it is retryable is tried again."""

import logging
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

import tenacity

from pipeline.errors import TurnstreamError

logger = logging.getLogger(__name__)

T = TypeVar("T")

_REPEAT_WARNING_S = 30


@dataclass(frozen=True, kw_only=True)
class RetryPolicy:
    """Each delay is twice the last, up to the longest. No attempt starts after the deadline."""

    first_delay_s: float
    longest_delay_s: float
    deadline_s: float = math.inf


UNTIL_IT_IS_BACK = RetryPolicy(first_delay_s=0.1, longest_delay_s=0.5)


def is_retryable(error: BaseException) -> bool:
    return isinstance(error, TurnstreamError) and error.retryable


async def retry(attempt: Callable[[], Awaitable[T]], policy: RetryPolicy) -> T:
    """Raises the last error if it is permanent, or if the policy has run out."""

    async def awaited() -> T:
        return await attempt()

    return await tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(is_retryable),
        wait=tenacity.wait_exponential(policy.first_delay_s, policy.longest_delay_s),
        stop=tenacity.stop_before_delay(policy.deadline_s),
        reraise=True,
    )(awaited)


class Retrier:
    """Makes one server's requests, waits out its outages, and knows whether it is in one.

    `translate` gives our error for one of the server's client library, and None for any other.
    """

    def __init__(
        self,
        server: str,
        translate: Callable[[Exception], TurnstreamError | None],
        policy: RetryPolicy = UNTIL_IT_IS_BACK,
    ) -> None:
        self._server, self._translate, self._policy = server, translate, policy
        self._waiting: set[object] = set()
        self._warned_at = -math.inf

    @property
    def reachable(self) -> bool:
        return not self._waiting

    async def __call__(self, request: Callable[[], Awaitable[T]]) -> T:
        """The request must be safe to repeat: a timeout does not say whether it ran."""

        async def attempt() -> T:
            try:
                return await request()
            except Exception as error:
                ours = self._translate(error) or error
                if is_retryable(ours):
                    self._waiting.add(attempt)
                    self._warn(ours)
                if ours is error:
                    raise
                # The library's message may quote the request, and so a conversation.
                raise ours from None

        try:
            return await retry(attempt, self._policy)
        finally:
            self._waiting.discard(attempt)

    def _warn(self, error: Exception) -> None:
        if time.monotonic() - self._warned_at >= _REPEAT_WARNING_S:
            self._warned_at = time.monotonic()
            logger.warning("Waiting for %s: %s", self._server, error)
