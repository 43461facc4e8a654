-- For each setting that makes sessions in this database read-only: its role, or '', and the statement that resets it.
SELECT coalesce(nullif(setrole, 0)::regrole::text, '') AS role,
       concat('ALTER ', 'ROLE ' || nullif(setrole, 0)::regrole || ' IN ', 'DATABASE ', quote_ident(datname),
              ' RESET default_transaction_read_only') AS reset
FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase AND datname = current_database(), unnest(setconfig) item
WHERE CASE WHEN starts_with(item, 'default_transaction_read_only=') THEN split_part(item, '=', 2)::boolean END
