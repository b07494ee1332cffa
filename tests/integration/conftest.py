import pytest

from tests.support.clickhouse_server import database_on_test_server
from tests.support.rig import Observer, Rig


@pytest.fixture
async def rig(settings):
    """Recall is lexical unless a test says otherwise, so that timing cannot change a context."""
    with database_on_test_server() as url:
        rig = Rig(settings)
        rig.configure(recall_deadline_ms=0, clickhouse_url=url)
        async with rig.connected():
            try:
                yield rig
            finally:
                await rig.stop()


@pytest.fixture
async def app(pipeline):
    async with Observer(pipeline).connected() as observer:
        yield observer


@pytest.fixture
def claude(api):
    yield api
    assert api.rejections == []
