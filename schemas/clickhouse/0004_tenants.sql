-- A session is named by its tenant and its id. A sorting key can grow only at its end, and only by a
-- column that the same statement adds. No data is rewritten.
ALTER TABLE cell_rows ADD COLUMN IF NOT EXISTS tenant_id String,
    MODIFY ORDER BY (session_id, name, tenant_id);

ALTER TABLE turn_rows ADD COLUMN IF NOT EXISTS tenant_id String,
    MODIFY ORDER BY (session_id, position, tenant_id);

ALTER TABLE context_rows ADD COLUMN IF NOT EXISTS tenant_id String,
    MODIFY ORDER BY (session_id, version, tenant_id);

ALTER TABLE summary_rows ADD COLUMN IF NOT EXISTS tenant_id String,
    MODIFY ORDER BY (session_id, version, through, tenant_id);

ALTER TABLE agreement_rows ADD COLUMN IF NOT EXISTS tenant_id String,
    MODIFY ORDER BY (session_id, version, model, tenant_id);

ALTER TABLE dead_letter_rows ADD COLUMN IF NOT EXISTS tenant_id String;

ALTER TABLE context_rows ADD COLUMN IF NOT EXISTS rewinds UInt32;

-- A view keeps the columns that it was made with, so each is made again.
CREATE OR REPLACE VIEW turns AS
SELECT * EXCEPT (version, deleted) FROM turn_rows FINAL
WHERE NOT deleted AND NOT (revised AND empty(text));

CREATE OR REPLACE VIEW contexts AS
SELECT * EXCEPT (pinned, tenant_id, rewinds), written AS published_at, tenant_id, rewinds
FROM context_rows FINAL;

CREATE OR REPLACE VIEW summaries AS
SELECT * EXCEPT tenant_id, written AS created_at, tenant_id FROM summary_rows FINAL;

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
    base64Decode(letter.original) AS original,
    tenant_id
FROM dead_letter_rows AS letter FINAL;

CREATE OR REPLACE VIEW pins AS
SELECT session_id, user_id, version, written AS shown_at, pinned, tenant_id FROM context_rows FINAL
WHERE notEmpty(pinned);

CREATE OR REPLACE VIEW conversation_state AS
SELECT
    session_id, user_id, turns, total_tokens, summary_used, topic_changes, started_at, last_turn_at,
    tenant_id
FROM (
    SELECT
        session_id,
        tenant_id,
        max(user_id) AS user_id,
        count() AS turns,
        sum(tokens) AS total_tokens,
        max(topic) AS topic_changes,
        min(ts) AS started_at,
        max(ts) AS last_turn_at
    FROM turns GROUP BY session_id, tenant_id
) AS said
LEFT JOIN (
    SELECT session_id, tenant_id, toBool(argMax(summary_tokens, version) > 0) AS summary_used
    FROM context_rows GROUP BY session_id, tenant_id
) AS newest USING (session_id, tenant_id);

-- A responder answers the first context that asks, so the later ones must not count again.
CREATE OR REPLACE VIEW requests AS
SELECT
    session_id, turn_id, version, user_id, published_at, role, text, refers_back, metadata,
    strategy, budget, tokens, history_tokens, history_turns, compacted, recalled, degraded, latency_ms,
    tenant_id, rewinds
FROM (
    SELECT
        *,
        reply_to AS turn_id,
        -- Reported usage scales the totals and not the parts, and each total is rounded.
        toBool(history_tokens > 3 + recent_tokens * tokens
            / (memory_tokens + summary_tokens + pin_tokens + recent_tokens + recall_tokens)
        ) AS compacted
    FROM contexts
    WHERE (session_id, version, tenant_id) IN (
        SELECT session_id, min(version), tenant_id FROM context_rows WHERE reply_to != ''
        GROUP BY session_id, tenant_id, reply_to, rewinds
    )
) AS asking
LEFT ANY JOIN (
    SELECT
        session_id, tenant_id, turn_id, role, text, metadata,
        toBool(role = 'user' AND match(text, '(?i)' || arrayStringConcat([
            '\\b(as|like|what) (you|i|we)(.ve| have| had)? (just |already )?(said|mentioned|told|discussed|agreed|promised|explained)\\b',
            '\\byou(.ve| have| had)? (just |already |previously )?(said|mentioned|told me|promised|suggested|recommended|quoted)\\b',
            '\\b(i|we)(.ve| have| had)? (already|previously) (said|mentioned|told|gave|given|asked|sent)\\b',
            '\\bi(.ve| have)? (just )?told you\\b',
            '\\b(said|mentioned|discussed|gave you|told you|asked about|talked about)( \\w+){0,2} (earlier|before|previously|last time|at the (start|beginning))\\b',
            '\\b(did|didn.t) (you|i) (just )?(say|mention|tell)\\b',
            '\\b(do you (remember|recall)|remind me (what|which|when|where|who|how|of))\\b',
            '(之前|以前|先前|前面|上面|刚才|剛才|刚刚|剛剛|上次|上回|一开始|一開始|最开始)(你|您|我|我们|我們|咱们)?(不是|已经|已經|就|有|所)?((跟|和|给|給|对|對)(你|您|我))?(说|說|提(到|过|過|的|起)|讲|講|聊|问|問|推荐|推薦|告诉|告訴|答应|答應)',
            '(你|您|我|我们|我們|咱们)(不是|已经|已經|都|早就)?((跟|和)(你|您|我))?(说|說|提到?|讲|講|聊|答应|答應|告诉|告訴)(过|過)',
            '(你|您)不是(说|說)|(还|還)(记|記)得|(记|記)不(记|記)得'
        ], '|'))) AS refers_back
    FROM turns
) AS asked USING (session_id, tenant_id, turn_id);

-- A parameter cannot be optional, so the tenant is a column here as in every other view.
CREATE OR REPLACE VIEW context_parts AS
WITH
    seen AS (
        SELECT * FROM contexts
        WHERE session_id = {session_id:String} AND version = {version:UInt64}
    ),
    newest_summary AS (
        SELECT tenant_id, text FROM summaries
        WHERE session_id = {session_id:String} AND version <= {version:UInt64}
        ORDER BY version DESC, through DESC LIMIT 1 BY tenant_id
    ),
    newest_pins AS (
        SELECT tenant_id, pinned FROM pins
        WHERE session_id = {session_id:String} AND version <= {version:UInt64}
        ORDER BY version DESC LIMIT 1 BY tenant_id
    ),
    said AS (SELECT * FROM turns WHERE session_id = {session_id:String}),
    recent AS (
        SELECT tenant_id, position FROM said
        WHERE (tenant_id, turn_id) IN (SELECT tenant_id, arrayJoin(turn_ids) FROM seen)
    )
SELECT part, turn_id, role, name, text, tokens, tenant_id
FROM (
    SELECT
        1 AS rank, 0 AS place, 'summary' AS part, '' AS turn_id, '' AS role, '' AS name, text,
        0 AS tokens, tenant_id
    FROM newest_summary WHERE tenant_id IN (SELECT tenant_id FROM seen WHERE summary_tokens > 0)
    UNION ALL
    SELECT 2, place, 'pinned', '', '', '', line, 0, tenant_id
    FROM newest_pins ARRAY JOIN pinned AS line, arrayEnumerate(pinned) AS place
    WHERE tenant_id IN (SELECT tenant_id FROM seen WHERE pin_tokens > 0)
    UNION ALL
    -- A turn that only calls tools has no tokens, and is shown with its results.
    SELECT 3, position, 'recent', turn_id, toString(role), name, text, tokens, tenant_id FROM said
    WHERE (tenant_id, position) IN recent
        OR (tenant_id, position + 1) IN recent AND role = 'assistant' AND tokens = 0
            AND notEmpty(text) AND NOT listening_noise
    UNION ALL
    SELECT 4, position, 'recalled', turn_id, toString(role), name, text, tokens, tenant_id FROM said
    WHERE (tenant_id, turn_id) IN (SELECT tenant_id, arrayJoin(recalled) FROM seen)
)
ORDER BY tenant_id, rank, place;
