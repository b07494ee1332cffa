import pytest
from prometheus_client import REGISTRY

from pipeline.errors import SetupError
from pipeline.records.internal import Restored, pack, read_inbox, read_jobs, read_log
from pipeline.workers.packets import items_of


def skipped(kind):
    return REGISTRY.get_sample_value("turnstream_skipped_internal_total", {"kind": kind})


@pytest.mark.parametrize(
    ("item", "logged_as"),
    [
        ({"type": "rewind", "content": "A private remark."}, "rewind"),
        ({"type": "restored", "session_id": ["A private remark."]}, "restored"),
        ({"type": "A private remark."}, "?"),
        ("A private remark.", "?"),
    ],
)
def test_one_unreadable_item_leaves_the_others(item, logged_as, caplog):
    before = skipped("item")
    packet = pack(Restored("a"), item, Restored("b"))
    assert items_of(packet, read_inbox, "here") == [Restored("a"), Restored("b")]
    assert skipped("item") == before + 1
    assert f"in here, of type {logged_as}:" in caplog.text
    assert "private" not in caplog.text


@pytest.mark.parametrize("read", [read_inbox, read_jobs, read_log])
@pytest.mark.parametrize(
    "record",
    [None, b"private", b"\xff", b'{"schema": 1, "items": "private"}', b"[" * 100_000],
    ids=["empty", "text", "bytes", "no list", "deep"],
)
def test_a_record_that_is_not_ours_is_reported(read, record, caplog):
    before = skipped("packet")
    assert items_of(record, read, "here") == []
    assert skipped("packet") == before + 1
    assert "Skipped here" in caplog.text
    assert "private" not in caplog.text


def test_a_sound_packet_reports_nothing(caplog):
    assert items_of(pack(Restored("a")), read_inbox, "here") == [Restored("a")]
    assert not caplog.records


@pytest.mark.parametrize("rest", [b', "items": []', b', "items": [{"type": "new"}]', b""])
def test_a_later_format_stops_the_worker(rest):
    with pytest.raises(SetupError, match="later release"):
        read_log(b'{"schema": 2%s}' % rest)
