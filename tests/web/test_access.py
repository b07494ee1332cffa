import contextlib

import aiohttp
import pytest
from aiohttp import web

from pipeline.errors import SetupError
from pipeline.settings import Settings
from pipeline.web.health import Health
from pipeline.web.server import listen, serving
from tests.support.servers import free_port


@contextlib.asynccontextmanager
async def client_of(siblings=None, **changes):
    async def data(request):
        return web.Response(text="private")

    settings = Settings(http_port=0, **changes)
    health = Health(settings, "archive", lambda: True, siblings or {})
    with listen(settings) as listener:
        async with (
            serving(settings, listener, [*health.routes(), web.get("/data", data)]),
            aiohttp.ClientSession(f"http://127.0.0.1:{listener.getsockname()[1]}") as client,
        ):
            yield client


def test_any_address_but_loopback_needs_a_token():
    with pytest.raises(SetupError, match="--http-token"):
        listen(Settings(http_host="0.0.0.0", http_port=0))


def test_a_taken_port_is_named():
    with listen(Settings(http_port=0)) as taken, pytest.raises(SetupError, match="--http-port"):
        listen(Settings(http_port=taken.getsockname()[1]))


async def test_a_token_guards_all_but_the_probes():
    async with client_of(http_token="sésame") as client:
        for path, status in {
            "/healthz": 200,
            "/readyz": 200,
            "/metrics": 401,
            "/data": 401,
        }.items():
            assert (await client.get(path)).status == status
        for given, status in {"Bearer sésame": 200, "Bearer wrong": 401, "sésame": 401}.items():
            assert (await client.get("/data", headers={"Authorization": given})).status == status


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.example:8642"},
    ],
)
async def test_a_page_from_another_origin_reads_nothing(headers):
    async with client_of() as client:
        response = await client.get("/data", headers=headers)
        assert response.status == 403
        assert not any(name.startswith("Access-Control") for name in response.headers)
        assert await (await client.get("/data")).text() == "private"


async def test_a_sibling_that_is_down_makes_the_worker_not_ready():
    async with client_of(siblings={"sessions": free_port()}) as client:
        response = await client.get("/readyz")
        assert response.status == 503
        assert (await response.json())["roles"] == {"archive": True, "sessions": False}
        assert (await client.get("/metrics")).status == 200
