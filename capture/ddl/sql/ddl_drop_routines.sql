-- The events for dropped objects. ddl_trigger_routines.sql has the design.

-- Saves what the catalog no longer shows after the drop: each index's table, and each extension's
-- schema. The first is a setting because DROP INDEX CONCURRENTLY commits midway and allows no
-- earlier write. None of the role's code runs before the setting is read.
CREATE OR REPLACE FUNCTION millrace.save_drop_facts(tag text, context text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF tag = 'DROP INDEX' THEN
        PERFORM set_config(
            'millrace.indexes',
            coalesce(jsonb_object_agg(oid::text, millrace.table_facts(i.indrelid)), '{}')::text, false)
        FROM millrace.indexes_in(millrace.surrounding_text(context)) x(oid)
        JOIN pg_index i ON i.indexrelid = x.oid;
    ELSE
        PERFORM millrace.exchange_state(millrace.statement_key('extensions', context),
                                        jsonb_object_agg(e.oid::text, n.nspname))
        FROM pg_extension e JOIN pg_namespace n ON n.oid = e.extnamespace;
    END IF;
END $$;

-- Maps the oid of each index that a DROP INDEX has named to its table's facts.
CREATE OR REPLACE FUNCTION millrace.dropped_index_tables() RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT nullif(current_setting('millrace.indexes', true), '')
            FROM pg_event_trigger_dropped_objects() WHERE original AND object_type = 'index' LIMIT 1);
END $$;

-- Writes a DROP COLUMN for each column that a cascade has taken from a table which remains. The
-- rules may pass that table, and not the type, function or table that the statement dropped.
CREATE OR REPLACE FUNCTION millrace.record_dropped_columns() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped record;
BEGIN
    FOR dropped IN
        SELECT c.oid, c.relowner, d.address_names[3] AS name
        FROM pg_event_trigger_dropped_objects() d JOIN pg_class c ON c.oid = d.objid
        WHERE d.object_type = 'table column' AND c.relpersistence <> 't' AND NOT c.relispartition
          AND c.reloftype = 0 AND c.relname NOT LIKE 'mlog$\_%'
          AND NOT millrace.is_private_schema(c.relnamespace)
        ORDER BY cardinality(millrace.ancestors(c.oid)), c.oid, d.objsubid
    LOOP
        PERFORM millrace.emit_ddl_event('ALTER TABLE', millrace.table_facts(dropped.oid) || jsonb_build_object(
            'user', pg_get_userbyid(dropped.relowner),  -- A cascade needs no right on the table.
            'sql', format('ALTER TABLE %s DROP COLUMN IF EXISTS %I CASCADE', dropped.oid::regclass,
                          dropped.name)));
    END LOOP;
END $$;

-- Writes one DROP event for each object that the statement has dropped. The statements are
-- generated from the catalog, because the original may also name temporary objects, or objects that
-- the rules treat differently. If those may keep the original from the target, the tables, views,
-- triggers and policies that its cascade has reached get events too.
CREATE OR REPLACE FUNCTION millrace.record_drops(context text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped         record;
    statement       text := millrace.surrounding_text(context);
    drops_several   boolean := (SELECT count(*) > 1 FROM pg_event_trigger_dropped_objects()
                                WHERE original);
    needs_cascade   boolean := EXISTS (SELECT FROM pg_event_trigger_dropped_objects() WHERE normal)
        AND (drops_several OR statement ~* '\mcascade\M');
    -- The target lacks what depends on a temporary object.
    needs_if_exists boolean := drops_several OR statement ~* '\mif\s+exists\M' OR pg_my_temp_schema() <> 0;
    has_skipped     boolean := EXISTS (SELECT FROM pg_event_trigger_dropped_objects()
                                       WHERE original AND millrace.is_skipped(object_type));
    index_tables    jsonb := millrace.dropped_index_tables();
    table_owner     name;
    facts           jsonb;
    drop_sql        text;
    extensions      jsonb := CASE WHEN EXISTS (SELECT FROM pg_event_trigger_dropped_objects()
                                               WHERE original AND object_type = 'extension')
                                  THEN millrace.exchange_state(millrace.statement_key('extensions', context), NULL) END;
BEGIN
    FOR dropped IN
        SELECT d.*,
               upper(replace(object_type, 'statistics object', 'statistics')) AS kind,
               CASE WHEN object_type = 'index' THEN index_tables -> objid::text END AS index_table,
               CASE WHEN classid = 'pg_type'::regclass OR object_type = 'sequence'
                    THEN millrace.type_users(objid) END AS users,
               CASE WHEN object_type IN ('trigger', 'policy', 'rule', 'table', 'view', 'sequence',
                                         'materialized view', 'foreign table')
                        THEN address_names[1:2]
                    WHEN object_type = 'schema' THEN address_names
                    WHEN object_type = 'extension' THEN ARRAY[extensions ->> objid::text]
                    ELSE ARRAY[schema_name]
               END AS names
        FROM pg_event_trigger_dropped_objects() WITH ORDINALITY d
        -- A column that a cascade reaches counts as original if the statement also names its table.
        WHERE objsubid = 0 AND NOT is_temporary AND object_type <> 'default acl'
          AND (original OR normal AND object_type IN ('table', 'view', 'materialized view', 'trigger', 'policy')
                           AND address_names[2] NOT LIKE 'mlog$\_%'
                           AND coalesce(address_names[3], '') NOT LIKE 'TLOG$%')
        ORDER BY original DESC, ordinality
    LOOP
        CONTINUE WHEN dropped.names[1] IN ('pg_temp', 'millrace')
            OR dropped.object_identity ~ '^millrace_' AND dropped.kind = 'PUBLICATION';
        -- Skip the work tables, trigger and indexes of pg_repack.
        IF dropped.names[1] = 'repack'
           OR dropped.kind = 'TRIGGER' AND dropped.address_names[3] LIKE '%repack\_trigger'
           OR dropped.kind = 'INDEX' AND dropped.object_name = ANY (ARRAY(
               SELECT 'index_' || indexrelid FROM pg_index
               WHERE indrelid = (dropped.index_table ->> 'relid')::oid))
        THEN
            CONTINUE WHEN millrace.may_repack();
        END IF;
        table_owner := (SELECT pg_get_userbyid(relowner) FROM pg_class
                        WHERE relname = dropped.names[2]::name
                          AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = dropped.names[1]::name));
        -- A policy goes with its table, whose owner is no longer known.
        CONTINUE WHEN dropped.kind = 'POLICY' AND dropped.original AND table_owner IS NULL;
        facts := jsonb_build_object(
            'schema', dropped.names[1],
            'table', dropped.names[2],
            'users', dropped.users,
            'outline', (SELECT outline - 'name' FROM millrace.capture_table
                        WHERE capture = ANY (ARRAY(SELECT name FROM millrace.capture))
                          AND relid = dropped.objid AND dropped.kind = 'TABLE' LIMIT 1))
            || coalesce(dropped.index_table, '{}');
        drop_sql := concat(
            'DROP ', dropped.kind,
            -- IF EXISTS where the target may lack the object: an index whose concurrent build failed,
            -- statistics on a temporary table, a type whose values it stores as text, or a view on a
            -- table that it lacks, with its triggers and rules.
            CASE WHEN needs_if_exists OR NOT dropped.original OR dropped.users IS NOT NULL
                      OR dropped.kind IN ('INDEX', 'STATISTICS', 'VIEW', 'MATERIALIZED VIEW', 'TRIGGER', 'RULE')
                 THEN ' IF EXISTS ' ELSE ' ' END,
            CASE dropped.kind WHEN 'AGGREGATE' THEN regexp_replace(dropped.object_identity, '\(\)$', '(*)')
                              ELSE dropped.object_identity END,
            CASE WHEN needs_cascade THEN ' CASCADE' END);
        PERFORM millrace.emit_ddl_event('DROP ' || dropped.kind, facts || CASE
            WHEN millrace.is_skipped(dropped.kind) THEN '{"sql": "", "skipped": true}'
            -- DROP OWNED needs no right on a policy's table.
            WHEN dropped.original AND dropped.kind = 'POLICY' AND NOT pg_has_role(millrace.caller(), table_owner, 'USAGE')
                THEN jsonb_build_object('sql', drop_sql, 'user', table_owner)
            WHEN dropped.original THEN jsonb_build_object('sql', drop_sql)
            ELSE jsonb_build_object(
                'definition', jsonb_build_array(jsonb_build_object('sql', drop_sql)),
                'if_ruled', NOT has_skipped,
                -- A cascade needs no right on the table of a trigger or a policy.
                'user', coalesce(table_owner::text, current_setting('millrace.caller'))) END)
        WHERE dropped.original OR needs_cascade;
    END LOOP;
    PERFORM millrace.record_dropped_columns();
END $$;

-- After a drop, gives a replica identity to each published table that has lost its own.
CREATE OR REPLACE FUNCTION millrace.follow_drops() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    index_tables jsonb := millrace.dropped_index_tables();
    affected     record;
BEGIN
    FOR affected IN
        SELECT false AS has_lost_index, address_names[1]::name AS schema_name, address_names[2]::name AS table_name
        FROM pg_event_trigger_dropped_objects()
        WHERE object_type IN ('table column', 'table constraint') AND NOT is_temporary
        UNION
        SELECT true, (index_tables -> objid::text ->> 'schema')::name, (index_tables -> objid::text ->> 'table')::name
        FROM pg_event_trigger_dropped_objects()
        WHERE object_type = 'index' AND NOT is_temporary
          -- Only these can take an identity index from a table that keeps its columns and constraints.
          AND (original OR normal AND EXISTS (SELECT FROM pg_event_trigger_dropped_objects()
                                              WHERE object_type IN ('collation', 'operator class')))
    LOOP
        -- The index's table is not known, so check them all.
        IF affected.table_name IS NULL THEN
            PERFORM millrace.set_up_table(capture, relid, false) FROM millrace.candidate_table
            WHERE published AND NOT identified;
            RETURN;
        END IF;
        -- Partitions report their own columns and constraints.
        PERFORM millrace.set_up_table(p.name, t, false)
        FROM pg_class c, millrace.capture p,
             unnest(CASE WHEN affected.has_lost_index AND c.relkind = 'p' THEN millrace.descendants(ARRAY[c.oid])
                         ELSE ARRAY[c.oid] END) t
        WHERE c.relname = affected.table_name AND p.method = 'wal'
          AND c.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = affected.schema_name)
          AND (NOT affected.has_lost_index OR (SELECT relreplident = 'i' FROM pg_class WHERE oid = t));
    END LOOP;
END $$;

REVOKE ALL ON FUNCTION
    millrace.save_drop_facts,
    millrace.dropped_index_tables,
    millrace.record_dropped_columns,
    millrace.record_drops,
    millrace.follow_drops
FROM PUBLIC;
