-- Whether the relation whose pg_class row is `c` belongs to an extension, and holds users' data. The
-- jobs of pg_cron do not count, because a target that had them would run each a second time.
EXISTS (SELECT FROM pg_extension WHERE c.oid = ANY (extconfig) AND extname <> 'pg_cron')
