"""Task groups whose callers see a failure as it was raised, not inside an `ExceptionGroup`."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """Raises only the first failure. Later ones come of the cancellations that it caused."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
        return
    except BaseExceptionGroup as failures:
        first = failures.exceptions[0]
    raise first


async def race(*coroutines: Coroutine[Any, Any, object]) -> None:
    """Run them until one ends, and cancel the others."""
    async with task_group() as group:
        tasks = [group.create_task(each) for each in coroutines]
        _, others = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in others:
            task.cancel()
