-- Arguments of json_build_object(): how the table whose pg_class row is `c` is stored. Each of
-- "attributes" is [attnum, name, is generated, type's OID, typmod, type's name].
'partitioned', c.relkind = 'p',
'unlogged', c.relpersistence = 'u',
'configuration',
\ir table_is_configuration.sql
,
'filenode', c.relfilenode::bigint,
-- An SQL_ASCII database allows names that are not UTF-8, and one would make the whole definition
-- unreadable. No LCR carries the name of a type or of a generated column, so "?" replaces those.
'attributes', ARRAY(
    SELECT json_build_array(
               attnum, CASE WHEN attgenerated = '' OR attname ~ readable THEN attname ELSE '?' END,
               attgenerated <> '', atttypid::bigint, atttypmod,
               CASE WHEN type_name ~ readable THEN type_name ELSE '?' END)
    FROM pg_attribute, format_type(atttypid, atttypmod) type_name,
         (SELECT CASE WHEN current_setting('server_encoding') <> 'SQL_ASCII' THEN '' ELSE
              '^([\x01-\x7f]|[\xc2-\xdf][\x80-\xbf]'
              '|(\xe0[\xa0-\xbf]|[\xe1-\xec\xee\xef][\x80-\xbf]|\xed[\x80-\x9f])[\x80-\xbf]'
              '|(\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2})*$'
          END) utf8(readable)
    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum)
