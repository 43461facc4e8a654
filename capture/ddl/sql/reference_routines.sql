-- The other relations that a statement needs, and that the target may lack: because they are
-- temporary or foreign, or because the rules leave them out. capture/ddl/ddl_references.h decides
-- what follows from that.

-- Identifies a relation for the rules.
CREATE OR REPLACE FUNCTION millrace.reference_to(relation_oid oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_build_object(
                'outline', millrace.table_def_with_former_parents(oid) - 'columns' - 'key',
                'is_foreign', relkind = 'f', 'is_temporary', relpersistence = 't')
            FROM pg_class WHERE oid = relation_oid);
END $$;

-- Whether a relation is on the target whatever the rules say, as PostgreSQL's or an extension's.
CREATE OR REPLACE FUNCTION millrace.is_built_in(relation_oid oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN relation_oid < 16384 OR EXISTS (
        SELECT FROM pg_depend
        WHERE (classid, objid, deptype) = ('pg_class'::regclass, relation_oid, 'e'));
END $$;

-- The tables and views that a view reads, directly or through other views, with their columns.
-- `shown` has the columns that a materialized view with a constant in its query reads.
CREATE OR REPLACE FUNCTION millrace.view_references(view_oid oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        WITH RECURSIVE reads(relid, attnum, has_constants) AS (
            SELECT view_oid, 0, false
            UNION
            SELECT d.refobjid, d.refobjsubid,
                   v.relkind = 'm' AND strpos(w.ev_action::text, '{CONST') > 0
            FROM reads r
            -- OFFSET 0 keeps each join an index lookup.
            CROSS JOIN LATERAL (SELECT relkind FROM pg_class
                                WHERE oid = r.relid AND NOT millrace.is_built_in(r.relid) OFFSET 0) v
            CROSS JOIN LATERAL (SELECT oid, ev_action FROM pg_rewrite
                                WHERE ev_class = r.relid AND ev_type = '1' OFFSET 0) w
            CROSS JOIN LATERAL (SELECT refobjid, refobjsubid, refclassid FROM pg_depend
                                WHERE (classid, objid) = ('pg_rewrite'::regclass, w.oid) OFFSET 0) d
            WHERE d.refclassid = 'pg_class'::regclass)
        SELECT jsonb_agg(millrace.reference_to(relid)
                         || jsonb_build_object('columns', columns, 'shown', shown) ORDER BY relid)
        FROM (SELECT r.relid,
                     array_agg(DISTINCT attname) FILTER (WHERE attname IS NOT NULL) AS columns,
                     array_agg(attname) FILTER (WHERE attname IS NOT NULL AND has_constants) AS shown
              FROM reads r
              JOIN pg_class c ON c.oid = r.relid AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
              LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (r.relid, r.attnum)
              WHERE r.relid <> view_oid AND NOT millrace.is_built_in(r.relid)
              GROUP BY r.relid) each_relation);
END $$;

-- What decides, beside its name, whether DDL on a relation can pass: the relations that a view
-- reads, or the tables that draw from a sequence.
CREATE OR REPLACE FUNCTION millrace.dependency_facts(relation_oid oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce((SELECT CASE
        WHEN relkind IN ('v', 'm') THEN jsonb_build_object('reads', millrace.view_references(oid))
        WHEN relkind = 'S' THEN jsonb_build_object('users', millrace.type_users(oid)) END
        FROM pg_class WHERE oid = relation_oid), '{}');
END $$;

-- The facts for a statement on an object that is or belongs to a relation, and else NULL.
CREATE OR REPLACE FUNCTION millrace.relation_facts(class oid, object oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation_oid oid := millrace.table_of(class, object);
BEGIN
    RETURN millrace.table_facts(relation_oid) || millrace.dependency_facts(
        CASE WHEN class = 'pg_class'::regclass AND EXISTS (SELECT FROM pg_sequence WHERE seqrelid = object)
             THEN object ELSE relation_oid END);
END $$;

-- dependency_facts() for each view and sequence that a GRANT or a REVOKE may name. Such a statement
-- names no table, so the one that owns a sequence counts among its users.
CREATE OR REPLACE FUNCTION millrace.granted_relations(sql_text text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_agg(jsonb_build_object('schema', n.nspname, 'table', c.relname) || CASE c.relkind
                WHEN 'S' THEN jsonb_build_object('users', coalesce(millrace.sequence_users(c.oid), '[]')
                                                          || millrace.sequence_owner(c.oid))
                ELSE millrace.dependency_facts(c.oid) END)
            FROM millrace.relations_in(sql_text) c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE c.relkind IN ('v', 'm', 'S') AND c.relpersistence <> 't');
END $$;

-- The table's foreign keys that are new, or that the text may name.
CREATE OR REPLACE FUNCTION millrace.foreign_keys_of(table_oid oid, sql_text text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_agg(millrace.reference_to(confrelid)
                             || jsonb_build_object('foreign_key', conname) ORDER BY oid)
            FROM pg_constraint
            WHERE conrelid = table_oid AND contype = 'f' AND conparentid = 0 AND confrelid <> table_oid
              AND NOT millrace.is_built_in(confrelid)
              AND (millrace.is_own_write(xmin)
                   OR strpos(lower(sql_text COLLATE "C"), replace(lower(conname), '"', '""')) > 0));
END $$;

-- The relations whose names follow `keywords`, a regular expression, anywhere in the text.
CREATE OR REPLACE FUNCTION millrace.relations_after(keywords text, sql_text text) RETURNS SETOF oid
LANGUAGE plpgsql STABLE ROWS 3 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    identifier constant text := '(?:"(?:[^"]|"")+"|(?:[A-Za-z_]|[^\x01-\x7f])(?:[\w$]|[^\x01-\x7f])*)';
    blanks     constant text := '(?:\s|/\*(?:[^*]|\*+[^*/])*\*+/|--[^\n]*\n)*';
BEGIN
    IF sql_text !~* concat(keywords, blanks, identifier) THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT DISTINCT resolved
    FROM (SELECT DISTINCT parse_ident(m[1], false) AS parts
          FROM regexp_matches(sql_text, format('\m(?:%1$s)\M%2$s(%3$s(?:\s*\.\s*%3$s)*)',
                                               keywords, blanks, identifier), 'gi') m) named,
         millrace.relation_named(parts) resolved
    WHERE resolved IS NOT NULL;
END $$;

-- If the statement may be an ATTACH PARTITION, the partition that this transaction has attached to the
-- table last. It reads all the table's partitions only if the text does not show the name.
CREATE OR REPLACE FUNCTION millrace.attached_partition(table_oid oid, sql_text text) RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    partition_oid oid;
BEGIN
    IF sql_text !~* '\mattach\M' OR NOT EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = table_oid) THEN
        RETURN NULL;
    END IF;
    SELECT i.inhrelid INTO partition_oid
    FROM millrace.relations_after('partition', sql_text) named,
         LATERAL (SELECT inhrelid, inhparent, xmin, cmin FROM pg_inherits WHERE inhrelid = named OFFSET 0) i
    WHERE i.inhparent = table_oid AND millrace.is_own_write(i.xmin) AND sql_text !~* '\mU&"'
    ORDER BY i.cmin::text::bigint DESC LIMIT 1;
    IF NOT FOUND THEN
        SELECT inhrelid INTO partition_oid FROM pg_inherits
        WHERE inhparent = table_oid AND millrace.is_own_write(xmin) ORDER BY cmin::text::bigint DESC LIMIT 1;
    END IF;
    RETURN partition_oid;
END $$;

-- The relations that an ALTER TABLE may have attached, detached, or made or unmade a parent.
CREATE OR REPLACE FUNCTION millrace.linked_relations(relation pg_class, sql_text text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_agg(millrace.reference_to(linked.oid)) FROM (
                SELECT millrace.relations_after('inherit', sql_text) WHERE relation.relkind = 'r'
                UNION
                SELECT millrace.attached_partition(relation.oid, sql_text)
                UNION
                (SELECT c.oid FROM millrace.relations_after('detach\s+partition', sql_text) d(oid)
                 JOIN pg_class c USING (oid) WHERE relation.relkind = 'p' AND millrace.is_own_write(c.xmin)
                 ORDER BY c.cmin::text::bigint DESC LIMIT 1)) linked(oid)
            WHERE linked.oid IS NOT NULL);
END $$;

-- For a CREATE TABLE that takes columns from other relations or has one of a temporary type, those
-- relations, and the table's definition to send if the target lacks one. Otherwise {}.
CREATE OR REPLACE FUNCTION millrace.model_facts(relation pg_class, sql_text text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    models  jsonb := (SELECT jsonb_agg(millrace.reference_to(oid))
                      FROM millrace.relations_after('like', sql_text) m(oid)
                      JOIN pg_class c USING (oid)
                      WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND oid <> relation.oid
                         OR c.relpersistence = 't' OR c.relnamespace = pg_my_temp_schema());
    parents jsonb := (SELECT jsonb_agg(millrace.reference_to(inhparent) ORDER BY inhseqno)
                      FROM pg_inherits WHERE inhrelid = relation.oid);
BEGIN
    IF relation.relispartition
       OR num_nonnulls(models, parents, millrace.temporary_columns(relation.oid)) = 0 THEN
        RETURN '{}';
    END IF;
    RETURN jsonb_build_object('models', models, 'parents', parents,
                              'definition', millrace.table_definition(relation.oid, millrace.caller(), true));
END $$;

-- Before ATTACH PARTITION, writes the partition's definition. Capture sends it if the rules left
-- the table out until now.
CREATE OR REPLACE FUNCTION millrace.record_attached_table(parent_oid oid, sql_text text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    partition_oid oid := millrace.attached_partition(parent_oid, sql_text);
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = partition_oid AND relkind = 'r')
       OR millrace.exchange_state('attached ' || partition_oid, 'true') IS NOT NULL THEN
        RETURN;
    END IF;
    PERFORM millrace.emit_ddl_event('CREATE TABLE', millrace.definition_facts(partition_oid) || jsonb_build_object(
        'definition', millrace.table_definition(partition_oid, millrace.caller(), false),
        'if_left_out', millrace.table_def(partition_oid) - 'ancestors'));
END $$;

REVOKE ALL ON FUNCTION
    millrace.reference_to,
    millrace.is_built_in,
    millrace.view_references,
    millrace.dependency_facts,
    millrace.relation_facts,
    millrace.granted_relations,
    millrace.foreign_keys_of,
    millrace.relations_after,
    millrace.attached_partition,
    millrace.linked_relations,
    millrace.model_facts,
    millrace.record_attached_table
FROM PUBLIC;
