-- A statement that gives the target's NOT NULL constraint on column `a` (pg_attribute) the name of `k` (pg_constraint).
-- It looks the present name up when it runs, and does nothing before PostgreSQL 18, which has no such constraints.
'DO ' || quote_literal(format(
    'DECLARE k name := (SELECT conname FROM pg_constraint'
    ' JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]'
    ' WHERE conrelid = to_regclass(%1$L) AND contype = ''n'' AND coninhcount = 0 AND attname = %2$L);'
    ' BEGIN IF k <> %3$L THEN'
    ' EXECUTE format(''ALTER TABLE %%s RENAME CONSTRAINT %%I TO %%I'', %1$L, k, %3$L); END IF; END',
    k.conrelid::regclass, a.attname, k.conname))
