INSERT INTO millrace.identity AS i (id, home)
VALUES (substr(md5(gen_random_uuid()::text), 1, 10), 'millrace.identity'::regclass)
ON CONFLICT (one) DO UPDATE SET id = excluded.id, home = excluded.home WHERE $1 OR i.home <> excluded.home
