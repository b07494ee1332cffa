"""One question to Claude, with a whole answer or a `ClaudeError` by the deadline."""

import asyncio
import math
import os
import time
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from pipeline.errors import TurnstreamError
from pipeline.retry import RetryPolicy, is_retryable_status, retry

if TYPE_CHECKING:
    from anthropic import APIStatusError

_ATTEMPTS = 5
_FIRST_PAUSE_S = 0.25
_FAILURES_BEFORE_COOL_DOWN = 3
_MOST_TOKENS = 20_000
# These are about one request. Any other refusal, of the key or the model, would meet every request.
_BAD_REQUEST = (400, 413, 422)


class ClaudeError(TurnstreamError):
    """No usable answer. The message quotes neither request nor response, so it may be logged."""


class CoolingDownError(ClaudeError):
    """Not asked, because the last few questions all failed."""

    retryable = True


class _RefusedError(ClaudeError):
    """The API works, but will not answer this question."""


class _RetryError(ClaudeError):
    retryable = True

    def __init__(self, reason: str, retry_after_s: float = 0) -> None:
        super().__init__(reason)
        self.retry_after_s = retry_after_s


class Answer(NamedTuple):
    """The token counts include rejected attempts, which are billed too."""

    text: str
    input_tokens: int
    output_tokens: int


def has_key() -> bool:
    return bool(os.environ.get("ANTHROPIC_API_KEY", "").strip())


class Claude:
    """The SDK reads `ANTHROPIC_API_KEY` and `ANTHROPIC_BASE_URL`."""

    def __init__(
        self, model: str, *, concurrency: int, deadline_s: float, cool_down_s: float = 30
    ) -> None:
        import anthropic

        self.model = model
        # The SDK would obey any `retry-after`, and does not retry an empty or truncated answer.
        self._client = anthropic.AsyncAnthropic(max_retries=0, timeout=deadline_s)
        self._slots = asyncio.Semaphore(concurrency)
        self._deadline_s = deadline_s
        self._cool_down_s = cool_down_s
        self._failures = 0
        self._closed_until = 0.0

    async def ask(
        self, system: str, prompt: str, *, max_tokens: int, schema: dict[str, Any] | None = None
    ) -> Answer:
        """`max_tokens` must leave room for thinking. With a JSON `schema`, the text is JSON."""
        request: dict[str, Any] = {
            "model": self.model,
            "max_tokens": min(max_tokens, _MOST_TOKENS),
            "system": system,
            "messages": [{"role": "user", "content": prompt}],
        }
        if schema:
            request["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        deadline = asyncio.get_running_loop().time() + self._deadline_s
        self._check_cool_down()
        try:
            async with asyncio.timeout_at(deadline), self._slots:
                return await self._ask_and_keep_score(request, deadline)
        except TimeoutError:
            raise _RetryError(f"no answer in {self._deadline_s:g} s") from None

    async def close(self) -> None:
        await self._client.close()

    def _check_cool_down(self) -> None:
        if self._failures >= _FAILURES_BEFORE_COOL_DOWN and time.monotonic() < self._closed_until:
            raise CoolingDownError("cooling down after repeated failures")

    async def _ask_and_keep_score(self, request: dict[str, Any], deadline: float) -> Answer:
        self._check_cool_down()
        # After a cool-down, this keeps others out while one question tries the API.
        self._closed_until = time.monotonic() + self._cool_down_s
        try:
            answer = await self._ask_with_retries(request, deadline)
        except _RefusedError:
            self._failures = 0
            raise
        except (ClaudeError, asyncio.CancelledError):
            self._failures += 1
            self._closed_until = time.monotonic() + self._cool_down_s
            raise
        self._failures = 0
        return answer

    async def _ask_with_retries(self, request: dict[str, Any], deadline: float) -> Answer:
        usage = [0, 0]
        policy = RetryPolicy(
            first_delay_s=_FIRST_PAUSE_S,
            longest_delay_s=math.inf,
            deadline_s=deadline - asyncio.get_running_loop().time(),
            most_attempts=_ATTEMPTS,
            jitter=0.5,
        )
        return Answer(await retry(partial(self._attempt, request, usage), policy), *usage)

    async def _attempt(self, request: dict[str, Any], usage: list[int]) -> str:
        import anthropic

        try:
            message = await self._client.messages.create(**request)
            usage[0] += message.usage.input_tokens
            usage[1] += message.usage.output_tokens
            text = "".join(block.text for block in message.content if block.type == "text").strip()
        except anthropic.APIStatusError as error:
            raise _status_error(error) from None
        except (anthropic.APIError, AttributeError, TypeError, ValueError) as error:
            # The last three are a gateway's 200 that is not a message.
            raise _RetryError(type(error).__name__) from None
        if message.stop_reason == "end_turn" and text:
            return text
        if message.stop_reason in ("refusal", "model_context_window_exceeded"):
            raise _RefusedError(f"stopped on {message.stop_reason}")
        if message.stop_reason == "max_tokens":
            request["max_tokens"] = min(2 * request["max_tokens"], _MOST_TOKENS)
        raise _RetryError("an empty or unfinished answer")


def _status_error(error: "APIStatusError") -> ClaudeError:
    status = error.status_code
    if status in _BAD_REQUEST:
        return _RefusedError(f"HTTP {status}")
    if not is_retryable_status(status):
        return ClaudeError(f"HTTP {status}")
    try:
        return _RetryError(f"HTTP {status}", float(error.response.headers.get("retry-after", 0)))
    except ValueError:
        return _RetryError(f"HTTP {status}")
