CREATE OR REPLACE VIEW conversation_state AS
SELECT session_id, user_id, turns, total_tokens, summary_used, topic_changes, started_at, last_turn_at
FROM (
    SELECT
        session_id,
        max(user_id) AS user_id,
        count() AS turns,
        sum(tokens) AS total_tokens,
        max(topic) AS topic_changes,
        min(ts) AS started_at,
        max(ts) AS last_turn_at
    FROM turns GROUP BY session_id
) AS said
LEFT JOIN (
    SELECT session_id, toBool(argMax(summary_tokens, version) > 0) AS summary_used
    FROM context_rows GROUP BY session_id
) AS newest USING (session_id);

-- A responder answers the first context that asks, so the later ones must not count again.
CREATE OR REPLACE VIEW requests AS
SELECT
    session_id, turn_id, version, user_id, published_at, role, text, refers_back, metadata,
    strategy, budget, tokens, history_tokens, history_turns, compacted, recalled, degraded, latency_ms
FROM (
    SELECT
        *,
        reply_to AS turn_id,
        -- Reported usage scales the totals and not the parts, and each total is rounded.
        toBool(history_tokens > 3 + recent_tokens * tokens
            / (memory_tokens + summary_tokens + pin_tokens + recent_tokens + recall_tokens)
        ) AS compacted
    FROM contexts
    WHERE (session_id, version) IN (
        SELECT session_id, min(version) FROM context_rows WHERE reply_to != ''
        GROUP BY session_id, reply_to
    )
) AS asking
LEFT ANY JOIN (
    SELECT
        session_id, turn_id, role, text, metadata,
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
) AS asked USING (session_id, turn_id);
