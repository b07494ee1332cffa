import asyncio

import pytest

from pipeline.tasks import race, task_group


async def fail(error):
    raise error


async def test_the_first_failure_is_raised_as_it_is():
    async def fails_when_cancelled():
        try:
            await asyncio.Future()
        finally:
            raise OSError

    with pytest.raises(KeyError):
        async with task_group() as group:
            group.create_task(fails_when_cancelled())
            group.create_task(fail(KeyError()))
            await asyncio.Future()


async def test_a_race_leaves_no_task_behind():
    before = asyncio.all_tasks()
    await race(asyncio.Event().wait(), asyncio.sleep(0))
    with pytest.raises(KeyError):
        await race(asyncio.Event().wait(), fail(KeyError()))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(race(asyncio.Event().wait()), 0.01)
    assert asyncio.all_tasks() == before
