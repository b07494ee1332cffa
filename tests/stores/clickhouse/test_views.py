"""The views through revisions, erasure, retention and awkward conversations."""

import pytest

from pipeline.stores.clickhouse.connection import SESSION_TABLES, migrate
from tests.support.warehouse import Log, verdict_on

VIEWS = "conversation_state turns requests contexts summaries dead_letters agreement".split()  # noqa: SIM905
SPOKEN = {"voice": {"end_of_turn": True}}


def in_every_view(log, session):
    log.small_talk(session, 14)
    log.user(session, "And now?", "last")
    log.send(session, role="robot", content="x")
    log.entries.append(verdict_on(log.asking(session, "last")))


def sessions_in(warehouse, names):
    return {
        name: set(warehouse.column(f"SELECT DISTINCT session_id FROM {name}")) for name in names
    }


def test_a_revision_shows_even_if_the_old_row_comes_again(warehouse):
    log = Log()
    log.user("s", "Two tickets.", "u1")
    log.bot("s", "Done. Anything else?", "a1")
    log.user("s", "Oops.", "u2")
    before = list(log.entries)
    log.send("s", type="revise", turn_id="u1", content="Three tickets.")
    log.send("s", type="revise", turn_id="a1", content="Done.", interrupted=True)
    log.send("s", type="revise", turn_id="u2", content="")
    for entries in (before, log.entries, before):
        warehouse.take(entries)
    assert warehouse.rows("SELECT text, raw_text, revised FROM turns ORDER BY position") == [
        ["Three tickets.", "Two tickets.", True],
        ["Done. [interrupted]", "Done. Anything else?", True],
    ]
    assert warehouse.column("SELECT turns FROM conversation_state") == [2]
    assert warehouse.column("SELECT text FROM requests ORDER BY version") == ["Three tickets.", ""]
    # A filter must not find a row that has been replaced.
    assert warehouse.rows("SELECT 1 FROM turns WHERE text = 'Two tickets.' OR NOT revised") == []


@pytest.mark.parametrize("session", ["gone", 'it\'s \\ "会话"'])
def test_an_erasure_reaches_every_view_and_what_comes_late(warehouse, session):
    log = Log()
    in_every_view(log, session)
    in_every_view(log, "kept")
    before = list(log.entries)
    warehouse.take(before)
    assert sessions_in(warehouse, VIEWS) == {view: {session, "kept"} for view in VIEWS}
    log.send(session, type="erase")
    warehouse.take(log.entries[len(before) :])
    warehouse.take(before)
    names = [*VIEWS, *SESSION_TABLES[1:]]
    assert sessions_in(warehouse, names) == {name: {"kept"} for name in names}


def test_a_verdict_expires_with_its_conversation(warehouse):
    for session, age in [("old", 10), ("new", 1)]:
        in_every_view(log := Log(days_ago=age), session)
        warehouse.take(log.entries)
    warehouse.archive._client.command("SET mutations_sync = 2")
    migrate(warehouse.archive._client, 5)
    views = [view for view in VIEWS if view != "dead_letters"]
    assert sessions_in(warehouse, views) == {view: {"new"} for view in views}


def test_a_request_counts_once_however_many_versions_ask(warehouse):
    log = Log()
    log.user("s", "Hello?", "u")
    log.send("s", type="configure", budget=500)
    warehouse.take(log.entries)
    assert warehouse.column("SELECT count() FROM contexts WHERE reply_to = 'u'") == [2]
    assert warehouse.rows("SELECT turn_id, budget FROM requests") == [["u", 4000]]
    assert warehouse.rows("SELECT 1 FROM requests WHERE budget = 500") == []


@pytest.mark.parametrize("reported_per_token", [0.5, 1, 2.5])
def test_compacted_holds_when_usage_has_scaled_the_estimate(warehouse, reported_per_token):
    log, history = Log(), 0
    for number in range(16):
        log.user("s", "And is that fine? " * 9, f"u{number}")
        history += 60 * reported_per_token
        log.bot("s", "It is.", usage={"input_tokens": int(history), "output_tokens": 3})
    warehouse.take(log.entries)
    assert warehouse.column("SELECT compacted FROM requests ORDER BY version") == (
        13 * [False] + 3 * [True]
    )


def test_a_context_shows_a_tool_call_with_its_result(warehouse):
    log = Log()
    log.user("s", "Where is it?")
    log.bot("s", [{"type": "tool_use", "id": "c", "name": "track", "input": {}}])
    log.send("s", role="tool", tool_call_id="c", content="In Leeds.", turn_id="r")
    log.bot("s", "Leeds.")
    warehouse.take(log.entries)
    version = log.asking("s", "r")["version"]
    parts = f"SELECT text FROM context_parts(session_id = 's', version = {version})"
    assert warehouse.column(parts) == ["Where is it?", "track({})", "In Leeds."]
    assert warehouse.rows("SELECT * FROM context_parts(session_id = 's', version = 1)") == []


def test_pins_are_logged_when_they_change_and_found_for_every_context(warehouse):
    log = Log()
    for life in range(2):
        log.user("s", "My order is QX-70418.")
        log.small_talk("s", 14)
        log.user("s", "Call me on 555-010-2345.")
        log.small_talk("s", 14)
        if not life:
            log.send("s", type="erase")
            log.contexts.clear()
    log.send("s", type="configure", strategy="window")
    log.send("s", type="configure", strategy="hybrid")
    warehouse.take(log.entries)
    order, phone = "order: QX-70418", "phone: 555-010-2345"
    logged = warehouse.column("SELECT pinned FROM pins ORDER BY version")
    assert logged == [[order], [order, phone], [order, phone]]
    for context in log.contexts["s"][20::4] + log.contexts["s"][-2:]:
        parts = f"context_parts(session_id = 's', version = {context['version']})"
        shown = [line for line in (order, phone) if line in str(context["request"])]
        assert warehouse.column(f"SELECT text FROM {parts} WHERE part = 'pinned'") == shown


def test_removed_is_only_what_cleaning_took(warehouse):
    log = Log()
    log.user("a", "Uh, [noise] the the blue one, um, please.", **SPOKEN)
    log.user("b", "呃，我想我想退货", **SPOKEN)
    log.user("c", "um, typed text is left alone")
    log.user("d", "um, two tickets", "t", **SPOKEN)
    log.send("d", type="revise", turn_id="t", content="tickets")
    warehouse.take(log.entries)
    assert warehouse.column("SELECT removed FROM turns ORDER BY session_id") == [
        ["uh", "the", "um"],
        ["呃", "我想"],
        [],
        [],
    ]


def test_refers_back(warehouse):
    referring = [
        "As you said earlier, it is free.",
        "LIKE I SAID, no onions",
        "You’ve already mentioned that.",
        "I told you my address",
        "the hotel we discussed earlier",
        "Didn't you say Friday?",
        "Do you remember my size?",
        "你之前说的那家店在哪？",
        "刚才跟你说的地址不对",
        "我不是说过了吗",
        "你剛才推薦的酒店",
        "还记得我的订单号吗",
    ]
    others = [
        "Is there an earlier train?",
        "My wife said it is broken.",
        "Can you tell me before Friday?",
        "Remind me to call at six.",
        "请在周五之前发货",
        "听说这家店不错",
        "三点之前提醒我",
        "你说哪个好？",
    ]
    log = Log()
    for number, text in enumerate([*referring, *others]):
        log.user(f"s{number}", text)
    warehouse.take(log.entries)
    assert warehouse.column("SELECT text FROM requests WHERE refers_back ORDER BY version") == (
        referring
    )
