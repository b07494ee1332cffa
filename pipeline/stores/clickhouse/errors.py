"""Which of ClickHouse's errors are worth a retry."""

import re

from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError

from pipeline.errors import StoreError, TurnstreamError, UnavailableError
from pipeline.retry import Retrier, RetryPolicy, is_retryable_status

# By number, because a server may be set to hide an error's text.
RETRYABLE_CODES = {
    # A request was cut short, or the server cannot reach its peers or its storage.
    3: "UNEXPECTED_END_OF_FILE",
    32: "ATTEMPT_TO_READ_AFTER_EOF",
    33: "CANNOT_READ_ALL_DATA",
    95: "CANNOT_READ_FROM_SOCKET",
    96: "CANNOT_WRITE_TO_SOCKET",
    198: "DNS_ERROR",
    209: "SOCKET_TIMEOUT",
    210: "NETWORK_ERROR",
    279: "ALL_CONNECTION_TRIES_FAILED",
    499: "S3_ERROR",
    500: "AZURE_BLOB_STORAGE_ERROR",
    # It is overloaded, or full.
    159: "TIMEOUT_EXCEEDED",
    173: "CANNOT_ALLOCATE_MEMORY",
    201: "QUOTA_EXCEEDED",
    202: "TOO_MANY_SIMULTANEOUS_QUERIES",
    203: "NO_FREE_CONNECTION",
    241: "MEMORY_LIMIT_EXCEEDED",
    243: "NOT_ENOUGH_SPACE",
    252: "TOO_MANY_PARTS",
    439: "CANNOT_SCHEDULE_TASK",
    473: "DEADLOCK_AVOIDED",
    692: "TOO_MANY_MUTATIONS",
    745: "SERVER_OVERLOADED",
    749: "TCP_CONNECTION_LIMIT_REACHED",
    762: "HTTP_CONNECTION_LIMIT_REACHED",
    # It is starting, stopping or read-only.
    164: "READONLY",
    236: "ABORTED",
    242: "TABLE_IS_READ_ONLY",
    341: "UNFINISHED",
    384: "PART_IS_TEMPORARILY_LOCKED",
    394: "QUERY_WAS_CANCELLED",
    667: "NOT_INITIALIZED",
    733: "TABLE_IS_BEING_RESTARTED",
    # Keeper or the replicas are away.
    225: "NO_ZOOKEEPER",
    244: "UNEXPECTED_ZOOKEEPER_ERROR",
    254: "NO_ACTIVE_REPLICAS",
    265: "NO_AVAILABLE_REPLICA",
    285: "TOO_FEW_LIVE_REPLICAS",
    286: "UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE",
    289: "REPLICA_IS_NOT_IN_QUORUM",
    319: "UNKNOWN_STATUS_OF_INSERT",
    369: "ALL_REPLICAS_ARE_STALE",
    517: "CANNOT_ASSIGN_ALTER",
    529: "NOT_A_LEADER",
    999: "KEEPER_EXCEPTION",
}
_HTTP_STATUS = re.compile(r"HTTP driver received HTTP status (\d+)")


def clickhouse_retrier() -> Retrier:
    return Retrier("ClickHouse", translate, RetryPolicy(first_delay_s=0.25, longest_delay_s=1))


def translate(error: Exception) -> TurnstreamError | None:
    """ClickHouse's messages quote the data, so only an error's name is repeated."""
    if not isinstance(error, ClickHouseError | OSError):
        return None
    if code := getattr(error, "code", None):
        retryable = code in RETRYABLE_CODES
        name = RETRYABLE_CODES.get(code) or getattr(error, "name", None) or f"code {code}"
    elif from_a_proxy := _HTTP_STATUS.match(str(error)):
        retryable, name = is_retryable_status(int(from_a_proxy[1])), f"HTTP {from_a_proxy[1]}"
    else:
        retryable, name = isinstance(error, OperationalError | OSError), type(error).__name__
    if retryable:
        return UnavailableError(name)
    return StoreError(
        f"ClickHouse refused a query ({name}): check Turnstream's tables, "
        "and the rights of the user in --clickhouse-url."
    )
