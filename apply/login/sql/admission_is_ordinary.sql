-- Whether $1, the author of a DDL statement with settings $2, is an ordinary role other than the session's. If the
-- target lacks the role, what it was on the source counts.
SELECT $1::name <> session_user AND $1 <> ''
       AND coalesce((SELECT millrace.is_ordinary(oid) FROM pg_roles WHERE rolname = $1),
                    $2::json ->> 'is_superuser' IS DISTINCT FROM 'on')
