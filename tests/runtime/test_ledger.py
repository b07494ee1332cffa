from itertools import takewhile

from hypothesis import given
from hypothesis import strategies as st

from pipeline.agents.ledger import Delivery, Ledger


def delivery(offset, partition=0, value=b"v"):
    return Delivery("turns", partition, offset, 0.0, None, value)


@given(st.sets(st.tuples(st.integers(0, 40), st.integers(0, 2))), st.data())
def test_a_commit_is_one_past_the_finished_prefix(positions, data):
    lent = [delivery(*position) for position in sorted(positions)]
    ledger = Ledger()
    ledger.lend(lent)
    acked = set()
    for one in data.draw(st.permutations(lent)):
        ledger.ack([one])
        acked.add(one)
        expected = {}
        for partition in range(3):
            own = (each for each in lent if each.partition == partition)
            if prefix := list(takewhile(acked.__contains__, own)):
                expected["turns", partition] = prefix[-1].offset + 1
        assert ledger.finished() == expected
    assert len(ledger) == 0


def test_an_ack_of_an_earlier_copy_finishes_nothing():
    ledger = Ledger()
    ledger.lend([delivery(0)])
    ledger.ack([delivery(0)])
    assert ledger.finished() == {}


def test_it_is_full_until_large_records_are_acked():
    lent = [delivery(offset, value=bytes(8 * 2**20)) for offset in range(8)]
    ledger = Ledger()
    ledger.lend(lent)
    assert ledger.full
    ledger.ack(lent[-1:])
    assert not ledger.full


def test_it_is_stalled_while_it_holds_records_and_finishes_none(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("pipeline.agents.ledger.time.monotonic", lambda: clock[0])
    first, second = (Delivery("t", 0, offset, 0.0, None, b"") for offset in (0, 1))
    ledger = Ledger()
    clock[0] = 1000
    ledger.lend([first, second])
    assert not ledger.stalled
    clock[0] = 2000
    assert ledger.stalled
    ledger.ack([first])
    assert not ledger.stalled
