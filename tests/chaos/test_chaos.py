from tests.chaos.faults import all_faults, cut_the_power
from tests.chaos.run import run


def test_every_session_comes_through_every_fault_whole(tmp_path):
    verdict = run(tmp_path, all_faults(archive_pause_s=5), turns=6000, rate=80)
    assert verdict.problems == []


def test_the_check_fails_when_the_ack_comes_before_the_send(tmp_path):
    verdict = run(tmp_path, [cut_the_power], turns=500, rate=200, sessions=20, ack_first=True)
    assert any("in ClickHouse differ" in problem for problem in verdict.problems)
