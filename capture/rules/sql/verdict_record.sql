INSERT INTO millrace.capture_table AS t (capture, relid, state, rules, stamp, needs_old, shape, guarded, outline, outputs)
VALUES ($1, $2, coalesce(nullif($3, ''), 'new'), $4, $5, $6, $7, $8, $9, $10)
ON CONFLICT (capture, relid) DO UPDATE
SET state = coalesce(nullif($3, ''), t.state), rules = $4, stamp = $5, needs_old = $6, shape = $7, guarded = $8,
    outline = $9, outputs = $10,
    past_outputs = ARRAY(SELECT unnest(t.past_outputs) UNION SELECT unnest(t.outputs) WHERE t.state IN ('sent', 'copied')
                         -- Readers' rows have followed a rename.
                         UNION SELECT unnest($10::text[])
                         WHERE t.outline -> 'name' <> $9::jsonb -> 'name' AND t.rules = $4 AND coalesce(t.shape = $7, true)
                           AND (t.state IN ('sent', 'copied') OR t.past_outputs <> '{}'))
