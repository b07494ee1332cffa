"""Which replies of a real Redis are retried, however the command was sent."""

import asyncio
import contextlib

import pytest
from redis import RedisError
from redis.asyncio import Redis

from pipeline.errors import StoreError, UnavailableError
from pipeline.local import tools
from pipeline.local.process import Child
from pipeline.retry import RetryPolicy
from pipeline.settings import Settings
from pipeline.stores.redis.checkpoints import Checkpoints, Write
from pipeline.stores.redis.connection import connect_redis, redis_retrier
from pipeline.stores.redis.keys import Keys
from tests.support.servers import eventually, free_port

ONCE = RetryPolicy(first_delay_s=0, longest_delay_s=0, most_attempts=1)


async def raises(request):
    try:
        await request()
    except RedisError:
        return True
    return False


@pytest.fixture
async def port(tmp_path):
    port = free_port()
    (tmp_path / "redis").mkdir()
    options = f"--bind 127.0.0.1 --port {port} --enable-debug-command local".split()
    server = Child([tools.redis_server(), *options], cwd=tmp_path / "redis")
    yield port
    server.kill()


@pytest.fixture
async def admin(port):
    async with Redis.from_url(f"redis://127.0.0.1:{port}") as admin:
        await redis_retrier()(admin.ping)
        yield admin


@pytest.fixture
async def redis(port, admin):
    async with connect_redis(Settings(redis_url=f"redis://127.0.0.1:{port}")) as redis:
        await redis.ping()
        yield redis


async def command(redis):
    await redis.hset("key", "field", "A private remark.")


async def script(redis):
    write = redis.register_script("return redis.call('HSET', KEYS[1], 'field', ARGV[1])")
    await write(["key"], ["A private remark."])


async def pipeline(redis, transaction=False):
    async with redis.pipeline(transaction) as commands:
        await commands.hset("key", "field", "A private remark.").execute()


async def transaction(redis):
    await pipeline(redis, transaction=True)


WRITES = [command, script, pipeline, transaction]


async def assert_all_retryable(redis, reason):
    for write in WRITES:
        with pytest.raises(UnavailableError, match=reason) as raised:
            await redis_retrier(ONCE)(lambda write=write: write(redis))
        assert "private" not in str(raised.value)


@pytest.mark.parametrize(
    ("code", "commands"),
    [
        ("OOM", ["CONFIG SET maxmemory 1"]),
        ("NOREPLICAS", ["CONFIG SET min-replicas-to-write 1"]),
        ("READONLY", ["REPLICAOF 127.0.0.1 {nobody}"]),
        (
            "MASTERDOWN",
            [
                "CONFIG SET replica-serve-stale-data no replica-read-only no",
                "REPLICAOF 127.0.0.1 {nobody}",
            ],
        ),
    ],
)
async def test_a_full_or_demoted_redis_is_retried(redis, admin, code, commands):
    for each in commands:
        await admin.execute_command(*each.format(nobody=free_port()).split())
    await assert_all_retryable(redis, code)


async def test_a_redis_that_cannot_save_is_retried(redis, admin, tmp_path):
    (tmp_path / "redis").rmdir()
    await admin.bgsave()
    await eventually(lambda: raises(lambda: admin.set("probe", 1)))
    await assert_all_retryable(redis, "MISCONF")


@contextlib.asynccontextmanager
async def occupied(redis, admin, *command):
    running = asyncio.create_task(admin.execute_command(*command))
    await eventually(lambda: raises(lambda: redis.get("probe")))
    yield
    running.cancel()


async def test_a_redis_that_is_busy_with_a_script_is_retried(redis, admin):
    await admin.config_set("busy-reply-threshold", 10)
    async with occupied(redis, admin, "EVAL", "while true do end", 0):
        await assert_all_retryable(redis, "BUSY")


async def test_a_redis_that_is_loading_is_retried(redis, admin):
    await admin.execute_command("DEBUG", "POPULATE", 100_000)
    await admin.config_set("key-load-delay", 1000, "loading-process-events-interval-bytes", 1024)
    async with occupied(redis, admin, "DEBUG", "RELOAD"):
        await assert_all_retryable(redis, "loading")


@pytest.mark.parametrize("write", WRITES)
async def test_a_key_of_the_wrong_type_is_not_retried(redis, write):
    await redis.set("key", "text")
    with pytest.raises(StoreError, match="wrong type") as raised:
        await asyncio.wait_for(redis_retrier()(lambda: write(redis)), 30)
    assert "private" not in str(raised.value)


async def test_a_save_that_meets_a_key_of_the_wrong_type_writes_nothing(redis):
    store = Checkpoints(redis, redis_retrier(), Settings(), 0)
    await store.claim()
    await redis.set(Keys(Settings().namespace).timers(0), "text")
    with pytest.raises(StoreError, match="wrong type"):
        await store.save({"turns": "1"}, [Write("s", None, {"head": b"1"}, 1.0, adds=False)])
    assert (await store.load(["s"]))[0].cells == {}


@pytest.mark.parametrize("write", WRITES)
async def test_no_connection_to_a_demoted_primary_is_used_again(redis, admin, write):
    async def pooled():
        return set(await asyncio.gather(*(redis.client_id() for _ in range(4))))

    before = await pooled()
    await admin.replicaof("127.0.0.1", free_port())
    with pytest.raises(UnavailableError, match="READONLY"):
        await redis_retrier(ONCE)(lambda: write(redis))
    assert len(before) > 1
    assert not before & await pooled()
