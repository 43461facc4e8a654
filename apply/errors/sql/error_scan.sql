-- COPY takes no parameters, so they come as settings.
COPY (SELECT e.id, e.state = 'failed', coalesce(e.held_by, 0), l.skipped, l.lcr, l.original
      FROM millrace.error e
      JOIN millrace.error_lcr l ON l.error_id = e.id
      WHERE e.id = ANY (coalesce(nullif(current_setting('millrace.scan_ids'), '')::bigint[],
                                 ARRAY(SELECT id FROM millrace.error
                                       WHERE apply = current_setting('millrace.scan_apply'))))
      ORDER BY l.error_id, l.seq) TO STDOUT
