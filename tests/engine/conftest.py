import pytest

from pipeline.engine import Engine


@pytest.fixture
def in_redis(settings):
    """Keywords for Engines that share this test's own keys on the real Redis."""
    return {"redis_url": settings.redis_address, "namespace": settings.namespace}


@pytest.fixture(params=["memory", "redis"])
def store(request):
    return request.getfixturevalue("in_redis") if request.param == "redis" else {}


@pytest.fixture
async def engine(store):
    async with Engine(**store, embedding_runtime="none", pause_ms=50) as opened:
        yield opened
