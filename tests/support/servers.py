"""Helpers for tests that run real servers."""

import asyncio
import inspect
import time

from pipeline.local.servers import free_port

__all__ = ["eventually", "eventually_sync", "free_port"]


async def eventually(condition, within=30.0, every=0.02):
    """Return the first true result of `condition()`, which may be a coroutine function."""
    deadline = time.monotonic() + within
    while True:
        result = condition()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        assert time.monotonic() < deadline, f"still {result!r} after {within} s"
        await asyncio.sleep(every)


def eventually_sync(condition, within=30.0, every=0.02):
    """`eventually`, for a test with no event loop."""
    deadline = time.monotonic() + within
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still {result!r} after {within} s"
        time.sleep(every)
    return result
