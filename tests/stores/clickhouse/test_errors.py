import contextlib

import pytest
from clickhouse_connect.driver.exceptions import ClickHouseError

from pipeline.errors import StoreError, UnavailableError
from pipeline.settings import Settings
from pipeline.stores.clickhouse.connection import connect
from pipeline.stores.clickhouse.errors import RETRYABLE_CODES, translate
from tests.support.clickhouse_server import ChdbOverHttp

TABLE = "CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n SETTINGS parts_to_throw_insert = 1"
INSERT = "INSERT INTO t VALUES (1)"


@pytest.fixture
def embedded(tmp_path):
    with contextlib.closing(connect(Settings(data_dir=tmp_path))) as client:
        yield client


def error_of(client, query):
    with pytest.raises(ClickHouseError) as raised:
        client.command(query)
    ours = translate(raised.value)
    assert "private" not in str(ours)
    return ours


def test_each_retryable_code_is_the_one_that_clickhouse_means(embedded):
    named = embedded.query(f"SELECT arrayJoin({[*RETRYABLE_CODES]}) AS n, errorCodeToName(n)")
    assert dict(named.result_rows) == RETRYABLE_CODES


@pytest.mark.parametrize(
    ("queries", "kind", "name"),
    [
        (["SELECT * FROM private"], StoreError, "UNKNOWN_TABLE"),
        (["SELECT (private"], StoreError, "SYNTAX_ERROR"),
        (["SELECT 1 = 'private'"], StoreError, "TYPE_MISMATCH"),
        ([TABLE, INSERT, INSERT], UnavailableError, "TOO_MANY_PARTS"),
        (["SET readonly = 1", TABLE], UnavailableError, "READONLY"),
        (
            ["SELECT count() FROM system.numbers SETTINGS max_execution_time = 0.05"],
            UnavailableError,
            "TIMEOUT_EXCEEDED",
        ),
        (
            ["SELECT groupArray(number) FROM numbers(1e7) SETTINGS max_memory_usage = 1e6"],
            UnavailableError,
            "MEMORY_LIMIT_EXCEEDED",
        ),
    ],
)
def test_clickhouses_own_errors(embedded, queries, kind, name):
    for query in queries[:-1]:
        embedded.command(query)
    error = error_of(embedded, queries[-1])
    assert isinstance(error, kind)
    assert name in str(error)


@pytest.mark.parametrize(
    ("refusal", "kind"),
    [
        (None, UnavailableError),
        ((502, b"private"), UnavailableError),
        ((503, b"private"), UnavailableError),
        ((500, b"Code: 999. Coordination::Exception: private"), UnavailableError),
        ((500, b"Code: 497. DB::Exception: private. (ACCESS_DENIED)"), StoreError),
        ((413, b"private"), StoreError),
    ],
)
def test_errors_over_http(tmp_path, refusal, kind):
    with (
        ChdbOverHttp(tmp_path) as server,
        contextlib.closing(connect(Settings(clickhouse_url=server.url))) as client,
    ):
        server.down, server.refusal = refusal is None, refusal
        assert isinstance(error_of(client, "SELECT 1"), kind)
