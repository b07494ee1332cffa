"""Which turns `turnstream agreement` picks, and what it reads back for each."""

from pipeline.agreement import samples
from pipeline.agreement.samples import Filter, load, pick
from pipeline.text.clipping import CLIP_MARK
from tests.support.chat import CONFIG
from tests.support.warehouse import Log, verdict_on

ANY = Filter(days=7, session_id=None, refers_back=False)


def compacted(log, session, question="And now?"):
    """`q` is its one request with a compacted context."""
    log.user(session, "The courier is Zephyr Freight.", "first")
    log.bot(session, "Noted.")
    log.small_talk(session, 12)
    log.user(session, question, "q")


def picked(warehouse, wanted=ANY, model="claude-test", most=100):
    requests = pick(warehouse.rows, wanted, model, most)
    assert all(request.turn_id == "q" for request in requests)
    return sorted(request.session_id for request in requests)


def test_only_turns_that_can_be_compared_are_picked(warehouse, monkeypatch):
    log, old = Log(), Log(days_ago=10)
    compacted(old, "old")
    log.small_talk("short", 3)
    for session in ("it's plain", "judged", "revised", "answer revised", "expired"):
        compacted(log, session)
    compacted(log, "refers", "As I said earlier, who is it?")
    log.entries.append(verdict_on(log.asking("judged", "q")))
    log.send("revised", type="revise", turn_id="first", content="It is Boreas.")
    log.bot("answer revised", "A long answer.", "a")
    log.send("answer revised", type="revise", turn_id="a", content="A long", interrupted=True)
    warehouse.take([*old.entries, *log.entries])
    warehouse.archive._client.command(
        "DELETE FROM turn_rows WHERE session_id = 'expired' AND position < 2"
    )

    assert picked(warehouse) == ["answer revised", "it's plain", "refers"]
    assert "judged" in picked(warehouse, model="another")
    assert "old" in picked(warehouse, ANY._replace(days=11))
    assert picked(warehouse, ANY._replace(session_id="it's plain")) == ["it's plain"]
    assert picked(warehouse, ANY._replace(refers_back=True)) == ["refers"]
    assert len(picked(warehouse, most=2)) == 2
    monkeypatch.setattr(samples, "LONGEST_HISTORY_TOKENS", 100)
    assert picked(warehouse) == []


def test_a_sample_stops_at_its_question_and_is_clipped_as_the_context_was(warehouse):
    log = Log()
    log.send("s", type="configure", budget=500, system="Be brief.")
    pasted = "Read this: " + "some words and more words, " * 400 + "so who is it?"
    compacted(log, "s", pasted)
    log.bot("s", "The logged answer.")
    warehouse.take(log.entries)
    request = next(r for r in pick(warehouse.rows, ANY, "m", 100) if r.turn_id == "q")

    sample = load(warehouse.rows, request, CONFIG.count)
    assert sample.system == "Be brief."
    assert [turn.text for turn in sample.history] == [turn.text for turn in log.turns("s")[:-1]]
    assert sample.summary == log.asking("s", "q")["summary"] != ""
    question = sample.recent[-1].text
    published = log.asking("s", "q")["request"]["messages"][-1]["content"]
    (sent,) = (block["text"] for block in published if CLIP_MARK in block["text"])
    assert CLIP_MARK in question
    assert 0.9 < len(question) / len(sent) < 1.1

    log.send("s", type="erase")
    warehouse.take(log.entries)
    assert load(warehouse.rows, request, CONFIG.count) is None
