"""The inspector's data, with no browser."""

import re

import aiohttp
import pytest

from pipeline.web.inspector.fates import Seen, fates_of, struck_out
from tests.support.rig import Observer, rounds, turn
from tests.support.servers import eventually


@pytest.fixture
async def app(pipeline):
    async with Observer(pipeline).connected() as observer:
        yield observer


@pytest.fixture
async def http(pipeline):
    async with aiohttp.ClientSession(f"http://127.0.0.1:{pipeline.http_port}") as session:
        yield session


async def ask(http, route, **parameters):
    response = await http.get(f"/inspector/{route}", params=parameters)
    return response.ok and await response.json()


def test_each_turn_gets_the_fate_that_showed_the_model_most():
    counts = dict.fromkeys(["version", "budget", "tokens", "history_tokens"], 1)
    held = {"turn_ids": ["f"], "recalled": ["a"], "pinned": ["order: QX-1"], "summarised": 4}
    seen = Seen(**counts, **held, strategy="hybrid", history_turns=6, parts=[], degraded=[])
    turns = [(0, "a", 9, ["QX-1"]), (1, "b", 9, ["QX-1"]), (3, "d", 9, ["QX-2"])]
    turns += [(4, "e", 9, []), (5, "f", 9, []), (6, "g", 9, [])]
    assert fates_of(seen, turns, 0) == "rp-sawl"


@pytest.mark.parametrize(
    ("raw", "cleaned", "removed"),
    [
        ("Um, where is, uh, my order?", "Where is, my order?", "Um, uh, "),
        ("呃，我想退，嗯，净化器。", "我想退，净化器。", "呃，嗯，"),
        ("uh", "", "uh"),
    ],
)
def test_what_cleaning_removed_is_struck_out(raw, cleaned, removed):
    pieces = struck_out(raw, cleaned)
    assert "".join(text for text, _ in pieces) == raw
    assert sorted("".join(text for text, gone in pieces if gone)) == sorted(removed)


async def test_the_page_names_only_files_that_the_worker_serves(http):
    page = await http.get("/")
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    for address in re.findall(r'(?:src|href)="(.*?)"', await page.text()):
        assert address.startswith("assets/")
        assert (await http.get(f"/{address}")).ok


async def test_it_shows_what_was_published_until_the_session_is_erased(app, http):
    session = "inspected 订单/'7' \\N {x}"
    await app.send({"type": "configure", "session_id": session, "budget": 600})
    await app.send(turn(session, "first", "My order is QX-70418."), *rounds(session, 30))
    await app.send(turn(session, "last", "Is there news on the courier?"))
    sent = await app.context(session, "last", lambda context: context["summary"])

    shown = await eventually(lambda: ask(http, "context", session=session, version=sent["version"]))
    assert (shown["tokens"], shown["summary"]) == (sent["tokens"], sent["summary"])
    assert sum(shown["parts"]) == sent["tokens"]
    recalled = ",".join(str(at) for at, fate in enumerate(shown["fates"]) if fate == "r")
    turns = await ask(http, "turns", session=session, positions=recalled)
    assert [each["turn_id"] for each in turns] == sent["recalled"]
    assert (await ask(http, "chart", session=session))[-1]["history_turns"] == 62
    assert (await ask(http, "mentions", session=session, search="qx-70418"))["said"] == [0]
    assert [each["session_id"] for each in await ask(http, "sessions", search="'7' \\N")] == [
        session
    ]

    async def gone():
        return await ask(http, "sessions", search=session) == []

    await app.send({"type": "erase", "session_id": session})
    await eventually(gone)
    assert await ask(http, "turns", session=session, positions="0") == []


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("context?session=nobody", 404),
        ("context?session=s&version=-1", 400),
        (f"context?session=s&version={2**64}", 400),
        ("mentions?session=s&first=x", 400),
        ("turns?session=s", 400),
        (f"turns?session=s&positions={'1,' * 100}1", 400),
    ],
)
async def test_a_bad_request_gets_a_reason(http, query, status):
    response = await http.get(f"/inspector/{query}")
    assert response.status == status
    assert (await response.json())["error"]
