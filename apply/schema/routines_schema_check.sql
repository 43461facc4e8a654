-- Detects that a target table's definition has changed since apply cached it.
--
-- Each commit checks the *version* of its tables, which covers what anyone may do to a table itself. Replicated DDL can
-- also change a table through another object, such as a type. So after DDL, apply compares the table's *context* too.
--
-- Computing a version takes time in proportion to the table's partitions and foreign keys. A table that is written
-- often is therefore checked by a prepared statement that does so only when it is planned. PostgreSQL plans it again
-- after any change to a relation whose oid is a constant in it, as it does for the statements that write the rows.
--
-- The casts in ORDER BY keep the planner from reading a whole index for the sake of its order.

-- The relation of that name, or NULL. Unlike to_regclass(), it needs no rights on the schema.
CREATE OR REPLACE FUNCTION millrace.table_oid(schema_ text, table_ text)
RETURNS oid LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT oid FROM pg_class
            WHERE relname = table_ AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema_));
END $$;

-- The oids of a table and its partitions. Unlike pg_partition_tree(), it takes no lock.
CREATE OR REPLACE FUNCTION millrace.table_tree(target oid)
RETURNS oid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tree  oid[] := ARRAY[target];
    level oid[] := ARRAY(SELECT oid FROM pg_class WHERE oid = target AND relkind = 'p');
BEGIN
    WHILE level <> '{}' LOOP
        level := ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = ANY (level) ORDER BY inhrelid::int8);
        tree := tree || level;
    END LOOP;
    RETURN tree;
END $$;

-- A hash of what each apply knows about the topology. It matters for a table that a capture reads.
CREATE OR REPLACE FUNCTION millrace.topology_version()
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN hashtextextended(ARRAY(SELECT (o.apply, o.origin, s.adopted_at - 'epoch') FROM millrace.origin o
                                  JOIN millrace.apply_source s USING (apply)
                                  WHERE o.server = -1 ORDER BY o.apply)::text, 0);
END $$;

-- A hash of the table's own definition, or '' if it does not exist. A foreign key is covered by its triggers, on both
-- of its tables. If a capture reads the table, a space and the topology's version follow.
CREATE OR REPLACE FUNCTION millrace.table_version(schema_ text, table_ text)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce((
        SELECT hashtextextended(concat(tree, c.relispartition, publications,
            ARRAY(SELECT (attnum, attname, atttypid, atttypmod, attcollation, attnotnull, attidentity, attgenerated)
                  FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
            ARRAY(SELECT (indexrelid, indisvalid) FROM pg_index
                  WHERE indrelid = ANY (tree) AND (indisunique OR indisexclusion) ORDER BY indexrelid::int8),
            ARRAY(SELECT (oid, tgenabled) FROM pg_trigger WHERE tgrelid = ANY (tree) ORDER BY tgrelid, tgname),
            ARRAY(SELECT (oid, ev_type, ev_enabled) FROM pg_rewrite WHERE ev_class = c.oid ORDER BY rulename)), 0)
            || CASE WHEN publications = '{}' THEN '' ELSE ' ' || millrace.topology_version() END
        FROM pg_class c,
             LATERAL (SELECT CASE c.relkind WHEN 'p' THEN millrace.table_tree(c.oid)
                                  ELSE ARRAY[c.oid] END OFFSET 0) t(tree),
             LATERAL (SELECT ARRAY(SELECT oid FROM pg_publication_rel WHERE prrelid = ANY (tree) ORDER BY oid::int8)
                      OFFSET 0) p(publications)
        WHERE c.relname = table_ AND c.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema_)), '');
END $$;

-- A hash of all else that apply's statements and dependency keys for a table are built from, and that DDL can change.
-- `tree` is the table with its partitions. It takes no lock.
CREATE OR REPLACE FUNCTION millrace.table_context(target oid, tree oid[])
RETURNS text LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    types   oid[] := ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = target AND attnum > 0 ORDER BY attnum);
    nesting text;
BEGIN
    -- The types that the columns' types are made of, with their names, modifiers and fields.
    IF 16384 <= ANY (types) THEN
        WITH RECURSIVE part(type, label, typmod) AS (
            SELECT unnest(types), ''::name, -1
            UNION
            SELECT inner_.*
            FROM part, LATERAL (SELECT * FROM pg_type WHERE oid = type AND type >= 16384 OFFSET 0) t, LATERAL (
                SELECT greatest(t.typbasetype, t.typelem), t.oid::text::name, t.typtypmod
                UNION ALL SELECT atttypid, concat(t.oid, ' ', attnum, ' ', hashtext(attname))::name, atttypmod
                          FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
                UNION ALL SELECT rngsubtype, '', -1 FROM pg_range
                          WHERE t.typtype IN ('r', 'm') AND t.oid IN (rngtypid, rngmultitypid)) inner_)
        SELECT array_agg(type), string_agg(concat(type::regtype, ' ', label, ' ', typmod), ' ' ORDER BY type, label, typmod)
        INTO types, nesting FROM part;
    END IF;
    RETURN hashtextextended(concat(nesting,
        ARRAY(SELECT (casttarget, castfunc) FROM pg_cast
              WHERE castsource = 'text'::regtype AND castfunc >= 16384 AND array_position(types, casttarget) > 0
              ORDER BY 1),
        -- Any index may supply a column's equality operator.
        ARRAY(SELECT (indexrelid::regclass, indisprimary, indimmediate,
                      (SELECT relispartition FROM pg_class WHERE oid = indexrelid),
                      CASE WHEN 16384 <= ANY (indclass::oid[]) THEN ARRAY(
                          SELECT amopopr::regoperator FROM pg_opclass c JOIN pg_amop ON amopfamily = c.opcfamily
                          WHERE c.oid = ANY (indclass::oid[]) AND amopstrategy = 3 ORDER BY amopopr) END)
              FROM pg_index WHERE indrelid = ANY (tree) ORDER BY indexrelid::int8),
        ARRAY(SELECT (relid::oid, relid) FROM pg_partition_ancestors(target)),
        -- A dependency key names the root of the table that a foreign key refers to, and its columns.
        ARRAY(SELECT (pg_partition_root(f.confrelid)::oid,
                      ARRAY(SELECT (attname, atttypid, atttypmod, attcollation) FROM pg_attribute
                            WHERE attrelid = f.confrelid AND attnum = ANY (f.confkey) ORDER BY attnum))
              FROM pg_trigger t, LATERAL (SELECT * FROM pg_constraint WHERE oid = t.tgconstraint OFFSET 0) f
              WHERE t.tgrelid = ANY (tree) AND t.tgfoid = '"RI_FKey_check_ins"'::regproc ORDER BY t.oid::int8)), 0);
END $$;

-- Raises MRAGN, which makes apply start a new round, if a table no longer has the version that apply cached.
CREATE OR REPLACE FUNCTION millrace.check_versions(schemas text[], tables text[], versions text[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    FOR i IN 1..cardinality(tables) LOOP
        IF millrace.table_version(schemas[i], tables[i]) <> versions[i] THEN
            RAISE 'the definition of target table %.% has changed', quote_ident(schemas[i]), quote_ident(tables[i])
                USING ERRCODE = 'MRAGN';
        END IF;
    END LOOP;
END $$;

-- The same for one table. It claims to be IMMUTABLE so that the planner calls it. check_versions() takes a new
-- snapshot, which has every change whose invalidation message has been read. `watched` only has to be in the statement.
CREATE OR REPLACE FUNCTION millrace.check_version_when_planned(schema_ text, table_ text, version text, watched regclass[])
RETURNS boolean LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM millrace.check_versions(ARRAY[schema_], ARRAY[table_], ARRAY[version]);
    RETURN true;
END $$;

-- The statement that checks a table's version for as long as it is prepared. A partitioned index becomes valid without
-- a change to its table, and the topology changes without DDL.
CREATE OR REPLACE FUNCTION millrace.version_check_sql(schema_ text, table_ text, version text, tree oid[])
RETURNS text LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN format('SELECT millrace.check_version_when_planned(%L, %L, %L, ARRAY[%s])', schema_, table_, version,
                  (SELECT string_agg(format('%L::pg_catalog.regclass', relid), ', ')
                   FROM (SELECT unnest(tree)
                         UNION ALL
                         SELECT indexrelid FROM pg_index WHERE indrelid = ANY (tree) AND NOT indisvalid) w(relid)))
        || CASE WHEN strpos(version, ' ') = 0 THEN '' ELSE format(
               ', CASE WHEN millrace.topology_version() OPERATOR(pg_catalog.<>) %L'
               ' THEN millrace.check_versions(ARRAY[%L], ARRAY[%L], ARRAY[%L]) END',
               split_part(version, ' ', 2), schema_, table_, version) END;
END $$;

REVOKE ALL ON FUNCTION millrace.topology_version, millrace.table_version, millrace.check_versions,
    millrace.check_version_when_planned FROM PUBLIC;
