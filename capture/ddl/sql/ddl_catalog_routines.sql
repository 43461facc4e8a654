-- What the event trigger reads from the catalog about a statement's object, for the `facts` of a
-- DDL event.

-- The relation that an object is or belongs to, or NULL.
CREATE OR REPLACE FUNCTION millrace.table_of(class oid, object oid) RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE class
        WHEN 'pg_class'::regclass THEN coalesce(
            (SELECT indrelid FROM pg_index WHERE indexrelid = object),
            (SELECT refobjid
             FROM pg_sequence JOIN pg_depend ON (classid, objid, refclassid) = (class, seqrelid, class)
             WHERE seqrelid = object AND deptype IN ('a', 'i') LIMIT 1),
            (SELECT oid FROM pg_class WHERE oid = object AND relkind <> 'c'))
        WHEN 'pg_trigger'::regclass THEN (SELECT tgrelid FROM pg_trigger WHERE oid = object)
        WHEN 'pg_constraint'::regclass
            THEN (SELECT nullif(conrelid, 0) FROM pg_constraint WHERE oid = object)
        WHEN 'pg_policy'::regclass THEN (SELECT polrelid FROM pg_policy WHERE oid = object)
        WHEN 'pg_rewrite'::regclass THEN (SELECT ev_class FROM pg_rewrite WHERE oid = object)
        WHEN 'pg_statistic_ext'::regclass
            THEN (SELECT stxrelid FROM pg_statistic_ext WHERE oid = object)
    END;
END $$;

-- The fields by which an event identifies a table: its schema, name, definition and oid.
CREATE OR REPLACE FUNCTION millrace.table_facts(table_oid oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_build_object(
                'schema', n.nspname,
                'table', c.relname,
                'outline', millrace.table_def_with_former_parents(c.oid),
                'relid', CASE c.relkind WHEN 'r' THEN c.oid::bigint END)
            FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = table_oid);
END $$;

-- Whether this transaction, or a subtransaction of it, wrote a visible row whose xmin is `writer`.
-- age() cannot tell: freezing leaves xmin unchanged, so after 2^31 transactions an old row appears
-- to be from the future.
CREATE OR REPLACE FUNCTION millrace.is_own_write(writer xid) RETURNS boolean
LANGUAGE plpgsql STABLE COST 1000 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own_xid  bigint := pg_current_xact_id()::text;
    distance bigint := (writer::text::bigint - own_xid) & 4294967295;  -- A subtransaction's id is later.
BEGIN
    IF distance = 0 OR distance >= 2147483648 THEN
        RETURN distance = 0;
    END IF;
    BEGIN
        RETURN pg_xact_status((own_xid + distance)::text::xid8) IS NOT DISTINCT FROM 'in progress';
    EXCEPTION WHEN invalid_parameter_value THEN
        RETURN false;
    END;
END $$;

-- The table, and those of its descendants whose rows or keys the statement may have checked or changed.
-- A keyword cannot be disguised, so a match in a name or a comment only lists too many. `object` is the
-- statement's.
CREATE OR REPLACE FUNCTION millrace.reached_tables(tag text, table_oid oid, object oid, sql_text text)
RETURNS oid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    attached oid;
BEGIN
    IF NOT (SELECT relhassubclass FROM pg_class WHERE oid = table_oid) THEN
        RETURN ARRAY[table_oid];
    ELSIF tag = 'CREATE INDEX' THEN
        RETURN ARRAY(SELECT (SELECT indrelid FROM pg_index WHERE indexrelid = x)
                     FROM unnest(millrace.descendants(ARRAY[object])) x);
    ELSIF tag <> 'ALTER TABLE' THEN
        RETURN ARRAY[table_oid];
    ELSIF sql_text ~* '\m(?:add|type|not|validate|enforced|expression|logged|unlogged|method)\M' THEN
        RETURN millrace.descendants(ARRAY[table_oid]);
    END IF;
    -- The default partition must not have a row that belongs in the new one.
    attached := millrace.attached_partition(table_oid, sql_text);
    RETURN table_oid || millrace.descendants(ARRAY(
        SELECT unnest(ARRAY[attached, nullif(partdefid, 0)]) FROM pg_partitioned_table
        WHERE partrelid = table_oid AND attached IS NOT NULL EXCEPT SELECT NULL));
END $$;

-- Describes what the statement has done to a table's rows without writing row changes to the WAL.
-- `rewritten` maps the oid of each rewritten table to the reason for the rewrite. `reached` is from
-- reached_tables(). It and `sql_text` are NULL for a definition, which may do anything.
CREATE OR REPLACE FUNCTION millrace.row_facts(table_oid oid, rewritten jsonb, reached oid[] DEFAULT NULL,
                                              sql_text text DEFAULT NULL) RETURNS jsonb
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET DateStyle = 'ISO, MDY'
SET IntervalStyle = postgres
SET TimeZone = 'UTC'
SET extra_float_digits = 3
SET bytea_output = hex
SET lc_monetary = 'C' AS $$
DECLARE
    table_tree oid[] := coalesce(reached, millrace.descendants(ARRAY[table_oid]));
    referred   oid[] := '{}';
BEGIN
    -- Only these statements can check a foreign key.
    IF sql_text IS NULL OR sql_text ~* '\m(?:references|validate|enforced|attach|type)\M' THEN
        referred := millrace.descendants(ARRAY(SELECT confrelid FROM pg_constraint
                                               WHERE conrelid = table_oid AND contype = 'f'));
    END IF;
    RETURN jsonb_build_object(
        -- The table, its descendants, and the tables that its foreign keys refer to.
        'relatives', ARRAY(
            SELECT jsonb_build_object(
                'relid', t.oid::bigint,
                'schema', c.nspname,
                'table', c.relname,
                'rewritten', CASE WHEN rewritten ? t.oid::text AND NOT t.is_referred THEN
                    CASE WHEN pg_relation_size(t.oid) > 0 THEN rewritten -> t.oid::text END END,
                -- A foreign key may refer to a table whose rows are not in the stream yet.
                'published_by', CASE WHEN t.is_referred THEN
                    CASE WHEN NOT millrace.is_built_in(t.oid)
                         THEN ARRAY(SELECT (SELECT pubname FROM pg_publication WHERE oid = r.prpubid)
                                    FROM pg_publication_rel r WHERE r.prrelid = t.oid)
                    END END)
            FROM (SELECT oid, bool_and(is_referred) AS is_referred
                  FROM (SELECT unnest(table_tree), false UNION ALL SELECT unnest(referred), true) u(oid, is_referred)
                  GROUP BY oid) t,
                 LATERAL (SELECT relname, (SELECT nspname FROM pg_namespace WHERE oid = relnamespace)
                          FROM pg_class WHERE oid = t.oid AND relkind = 'r' AND relpersistence = 'p' OFFSET 0) c
            ORDER BY t.oid),
        -- The columns of its own and its ancestors' partition keys.
        'bounded', ARRAY(
            SELECT attname
            FROM pg_partitioned_table p JOIN pg_attribute ON attrelid = p.partrelid AND attnum > 0
            WHERE p.partrelid = ANY (table_oid || millrace.ancestors(table_oid))
              AND (attnum = ANY (p.partattrs::int2[]) OR p.partexprs IS NOT NULL)),
        -- The partition that the statement has created or attached, if any.
        'partition', (
            SELECT jsonb_build_object('table', c.relname, 'bounds', pg_get_expr(c.relpartbound, c.oid))
            FROM pg_class c
            WHERE c.oid = coalesce(
                millrace.attached_partition(table_oid, coalesce(sql_text, '')),
                (SELECT inhrelid FROM pg_inherits WHERE inhrelid = table_oid AND millrace.is_own_write(xmin) LIMIT 1))),
        -- A new column's default, such as now(), is evaluated once and stored for all existing
        -- rows.
        'new', (SELECT jsonb_object_agg(attname, array_to_string(attmissingval, '')) FROM pg_attribute
                WHERE attrelid = ANY (table_tree) AND atthasmissing AND NOT attisdropped
                  AND millrace.is_own_write(xmin)));
END $$;

-- A CREATE TABLE statement to send in place of CREATE TABLE AS, whose query would give different
-- rows on the target.
CREATE OR REPLACE FUNCTION millrace.empty_table_sql(table_oid oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT concat(
        'CREATE ', CASE c.relpersistence WHEN 'u' THEN 'UNLOGGED ' END, 'TABLE ', c.oid::regclass, ' (',
        (SELECT string_agg(concat(quote_ident(attname), ' ', millrace.column_type(atttypid, atttypmod),
                                  ' COLLATE ' || nullif(attcollation, t.typcollation)::regcollation),
                           ', ' ORDER BY attnum)
         FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
         WHERE attrelid = c.oid AND attnum > 0),
        ')',
        (SELECT ' USING ' || quote_ident(amname) FROM pg_am WHERE oid = c.relam AND amname <> 'heap'),
        (SELECT ' WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'
         FROM pg_options_to_table(c.reloptions)),
        (SELECT ' TABLESPACE ' || quote_ident(spcname) FROM pg_tablespace WHERE oid = c.reltablespace))
    FROM pg_class c WHERE c.oid = table_oid);
END $$;

-- If the statement is DETACH PARTITION CONCURRENTLY, the facts of an event that adds the CHECK
-- constraint which it leaves on the partition. The plain DETACH that the target runs adds none.
CREATE OR REPLACE FUNCTION millrace.detached_partition_check(statement text, user_path text)
RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    partition_name text := substring(statement
            FROM '(?i)\mdetach\s+partition\s+((?:"[^"]*"|[^\s"])+)\s*(?:concurrently|finalize)\M');
    table_oid      oid;
BEGIN
    PERFORM set_config('search_path', user_path, true);
    table_oid := pg_catalog.to_regclass(partition_name);
    SET LOCAL search_path = pg_catalog, pg_temp;
    RETURN (SELECT millrace.table_facts(table_oid) || jsonb_build_object('sql', format(
                'ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I, ADD CONSTRAINT %2$I %s',
                table_oid::regclass, conname, pg_get_constraintdef(oid)))
            FROM pg_constraint WHERE conrelid = table_oid AND contype = 'c' AND conislocal
            ORDER BY age(xmin)::bigint & 4294967295, oid DESC LIMIT 1);
END $$;

-- The relations that a GRANT may name but that are not replicated, or on which its role may grant
-- nothing, so that it has only warned. `path` lists the schemas that its session searches.
CREATE OR REPLACE FUNCTION millrace.skipped_relations(path name[], sql_text text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_agg(jsonb_build_object(
                'schema', n.nspname, 'table', c.relname, 'is_temporary', c.relpersistence = 't',
                'is_visible', n.nspname = (SELECT m.nspname
                                           FROM pg_class o JOIN pg_namespace m ON m.oid = o.relnamespace
                                           WHERE o.relname = c.relname AND m.nspname = ANY (path)
                                           ORDER BY array_position(path, m.nspname) LIMIT 1)))
            FROM millrace.relations_in(sql_text) c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE c.relkind = 'f' OR c.relnamespace = pg_my_temp_schema() OR c.relname LIKE 'mlog$\_%'
              OR c.relkind IN ('r', 'p', 'v', 'm', 'S') AND NOT pg_has_role(millrace.caller(), c.relowner, 'USAGE')
                 AND NOT EXISTS (
                     SELECT FROM (SELECT c.relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = c.oid) acls(acl),
                                 aclexplode(acl) a
                     WHERE CASE WHEN a.is_grantable THEN pg_has_role(millrace.caller(), a.grantee, 'USAGE') END));
END $$;

-- Maps each relation that a GRANT may name without a schema to the schema it resolves to. Relations
-- in the first schema of the search path are omitted.
CREATE OR REPLACE FUNCTION millrace.schemas_of_names(context text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    path name[] := ARRAY(SELECT n FROM unnest(current_setting('millrace.caller_schemas')::name[]) n
                         WHERE n !~ '^pg_');
BEGIN
    IF cardinality(path) < 2 THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT jsonb_object_agg(relname, nspname) FILTER (WHERE nspname <> path[1])
            FROM (SELECT DISTINCT ON (relname) relname, nspname
                  FROM unnest(millrace.names_in(millrace.surrounding_text(context))) word, pg_namespace n,
                       LATERAL (SELECT relname FROM pg_class WHERE relname = word AND relnamespace = n.oid OFFSET 0) c
                  WHERE nspname = ANY (path)
                  ORDER BY relname, array_position(path, nspname)) visible);
END $$;

REVOKE ALL ON FUNCTION
    millrace.table_of,
    millrace.table_facts,
    millrace.is_own_write,
    millrace.reached_tables,
    millrace.row_facts,
    millrace.empty_table_sql,
    millrace.detached_partition_check,
    millrace.skipped_relations
FROM PUBLIC;
