-- The stored and the current state of table $2, which may have been dropped, for capture $1. If $2
-- is 0, that of every table that is not up to date.
SELECT w.relid, w.label, w.stamp, w.published, t.state, t.rules, t.shape, t.guarded,
       millrace.table_def(w.relid) AS now, t.outline AS known, m.merged,
       t.stamp = w.stamp AND t.outline = m.merged AS is_as_decided,
       millrace.name_history_json($1, w.relid) AS history,
       to_json(t.past_outputs) AS past_outputs, k.scn AS key_scn, k.xid AS key_xid
FROM (SELECT relid, label, stamp, published FROM millrace.candidate_table
      WHERE capture = $1 AND NOT up_to_date AND $2::oid = 0
      UNION ALL
      SELECT $2, '', '', true WHERE $2 <> 0) w
LEFT JOIN LATERAL (SELECT * FROM millrace.capture_table
                   WHERE capture = $1 AND relid = w.relid OFFSET 0) t ON true
CROSS JOIN LATERAL (SELECT millrace.merge_table_defs(millrace.table_def_with_former_parents(w.relid),
                                                     t.outline) OFFSET 0) m(merged)
LEFT JOIN LATERAL (SELECT * FROM millrace.key_birth WHERE relid = w.relid ORDER BY scn DESC LIMIT 1) k
    ON true
ORDER BY w.relid
