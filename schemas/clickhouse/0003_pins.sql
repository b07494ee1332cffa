-- `context_rows.pinned` is filled only where the values differ from those of the context before.
CREATE OR REPLACE VIEW contexts AS
SELECT * EXCEPT pinned, written AS published_at FROM context_rows FINAL;

CREATE OR REPLACE VIEW pins AS
SELECT session_id, user_id, version, written AS shown_at, pinned FROM context_rows FINAL
WHERE notEmpty(pinned);

-- A view with parameters: FROM context_parts(session_id = 's1', version = 1798218000000041).
CREATE OR REPLACE VIEW context_parts AS
WITH
    seen AS (
        SELECT * FROM contexts
        WHERE session_id = {session_id:String} AND version = {version:UInt64}
    ),
    newest_summary AS (
        SELECT text FROM summaries
        WHERE session_id = {session_id:String} AND version <= {version:UInt64}
        ORDER BY version DESC, through DESC LIMIT 1
    ),
    newest_pins AS (
        SELECT pinned FROM pins
        WHERE session_id = {session_id:String} AND version <= {version:UInt64}
        ORDER BY version DESC LIMIT 1
    ),
    said AS (SELECT * FROM turns WHERE session_id = {session_id:String}),
    recent AS (SELECT position FROM said WHERE turn_id IN (SELECT arrayJoin(turn_ids) FROM seen))
SELECT part, turn_id, role, name, text, tokens
FROM (
    SELECT
        1 AS rank, 0 AS place, 'summary' AS part, '' AS turn_id, '' AS role, '' AS name, text,
        0 AS tokens
    FROM newest_summary WHERE (SELECT max(summary_tokens) FROM seen) > 0
    UNION ALL
    SELECT 2, place, 'pinned', '', '', '', line, 0
    FROM newest_pins ARRAY JOIN pinned AS line, arrayEnumerate(pinned) AS place
    WHERE (SELECT max(pin_tokens) FROM seen) > 0
    UNION ALL
    -- A turn that only calls tools has no tokens, and is shown with its results.
    SELECT 3, position, 'recent', turn_id, toString(role), name, text, tokens FROM said
    WHERE position IN recent
        OR position + 1 IN recent AND role = 'assistant' AND tokens = 0 AND notEmpty(text)
            AND NOT listening_noise
    UNION ALL
    SELECT 4, position, 'recalled', turn_id, toString(role), name, text, tokens FROM said
    WHERE turn_id IN (SELECT arrayJoin(recalled) FROM seen)
)
ORDER BY rank, place;
