-- Kafka delivers at least once, so every table replaces rows by key and is read through a view.

-- All that a session needs to be rebuilt: the same JSON cells that Redis holds.
CREATE TABLE IF NOT EXISTS cell_rows (
    session_id String,
    name String,
    version UInt64,
    user_id String,
    value String CODEC(ZSTD(3)),
    written DateTime64(6, 'UTC') MATERIALIZED fromUnixTimestamp64Micro(toInt64(version), 'UTC'),
    INDEX by_user user_id TYPE bloom_filter GRANULARITY 1
) ENGINE = ReplacingMergeTree(version) ORDER BY (session_id, name)
SETTINGS index_granularity = 1024;

CREATE TABLE IF NOT EXISTS turn_rows (
    session_id String,
    position UInt32,
    version UInt64,
    deleted Bool,
    user_id String,
    turn_id String,
    role LowCardinality(String),
    name String,
    text String CODEC(ZSTD(3)),
    raw_text String CODEC(ZSTD(3)),
    ts DateTime64(3, 'UTC'),
    produced_at DateTime64(3, 'UTC'),
    reply_to String,
    tokens UInt32,
    topic UInt32,
    spoken Bool,
    interrupted Bool,
    revised Bool,
    listening_noise Bool,
    segment_ids Array(String),
    dropped Array(String),
    removed Array(String),
    pinned Array(String),
    input_tokens UInt32,
    output_tokens UInt32,
    cache_read_tokens UInt32,
    cache_write_tokens UInt32,
    metadata Map(String, String),
    written DateTime64(6, 'UTC') MATERIALIZED fromUnixTimestamp64Micro(toInt64(version), 'UTC')
) ENGINE = ReplacingMergeTree(version) ORDER BY (session_id, position);

CREATE TABLE IF NOT EXISTS context_rows (
    session_id String,
    version UInt64,
    user_id String,
    reply_to String,
    last_turn_id String,
    strategy LowCardinality(String),
    format LowCardinality(String),
    budget UInt32,
    tokens UInt32,
    history_tokens UInt64,
    history_turns UInt32,
    topic UInt32,
    memory_tokens UInt32,
    summary_tokens UInt32,
    pin_tokens UInt32,
    recent_tokens UInt32,
    recall_tokens UInt32,
    turn_ids Array(String) CODEC(ZSTD(3)),
    recalled Array(String) CODEC(ZSTD(3)),
    pinned Array(String) CODEC(ZSTD(3)),
    degraded Array(LowCardinality(String)),
    latency_ms Nullable(Float32),
    written DateTime64(6, 'UTC') MATERIALIZED fromUnixTimestamp64Micro(toInt64(version), 'UTC')
) ENGINE = ReplacingMergeTree ORDER BY (session_id, version);

CREATE TABLE IF NOT EXISTS summary_rows (
    session_id String,
    version UInt64,
    through UInt32,
    user_id String,
    text String CODEC(ZSTD(3)),
    author LowCardinality(String),
    seconds Float32,
    input_tokens UInt32,
    output_tokens UInt32,
    written DateTime64(6, 'UTC') MATERIALIZED fromUnixTimestamp64Micro(toInt64(version), 'UTC')
) ENGINE = ReplacingMergeTree ORDER BY (session_id, version, through);

-- `version` is the judged context's, so that the row is erased and expires with it.
CREATE TABLE IF NOT EXISTS agreement_rows (
    session_id String,
    version UInt64,
    user_id String,
    turn_id String,
    strategy LowCardinality(String),
    budget UInt32,
    tokens UInt32,
    history_tokens UInt64,
    model LowCardinality(String),
    judged_at DateTime64(3, 'UTC'),
    verdict LowCardinality(String),
    reason String CODEC(ZSTD(3)),
    history_answer String CODEC(ZSTD(3)),
    context_answer String CODEC(ZSTD(3)),
    input_tokens UInt32,
    output_tokens UInt32,
    written DateTime64(6, 'UTC') MATERIALIZED fromUnixTimestamp64Micro(toInt64(version), 'UTC')
) ENGINE = ReplacingMergeTree(judged_at) ORDER BY (session_id, version, model);

-- `key` and `original` are base64.
CREATE TABLE IF NOT EXISTS dead_letter_rows (
    topic LowCardinality(String),
    partition UInt32,
    offset UInt64,
    timestamp Float64,
    session_id String,
    user_id String,
    reason String,
    field String,
    key String,
    original String CODEC(ZSTD(3)),
    written DateTime64(6, 'UTC') DEFAULT now64(6)
) ENGINE = ReplacingMergeTree ORDER BY (topic, partition, offset, timestamp);

-- No text: only what keeps a redelivered row from bringing back what was erased.
CREATE TABLE IF NOT EXISTS erasure_rows (
    kind Enum('session', 'user'),
    id String,
    version UInt64,
    until Float64,
    written DateTime64(6, 'UTC') DEFAULT now64(6)
) ENGINE = MergeTree ORDER BY written TTL toDateTime(written) + INTERVAL 30 DAY;

-- A turn that a revision removed stays in its session as a blank.
CREATE OR REPLACE VIEW turns AS
SELECT * EXCEPT (version, deleted) FROM turn_rows FINAL
WHERE NOT deleted AND NOT (revised AND empty(text));

CREATE OR REPLACE VIEW contexts AS
SELECT *, written AS published_at FROM context_rows FINAL;

CREATE OR REPLACE VIEW summaries AS
SELECT *, written AS created_at FROM summary_rows FINAL;

CREATE OR REPLACE VIEW agreement AS
SELECT * FROM agreement_rows FINAL;

CREATE OR REPLACE VIEW dead_letters AS
SELECT
    topic,
    partition,
    offset,
    fromUnixTimestamp64Milli(toInt64(round(timestamp * 1000)), 'UTC') AS produced_at,
    session_id,
    user_id,
    reason,
    field,
    base64Decode(letter.key) AS key,
    base64Decode(letter.original) AS original
FROM dead_letter_rows AS letter FINAL;
