-- What decides how the rows of table c read, without any change to its files: its columns, and the labels of enums.
hashtextextended(concat(ARRAY(SELECT (attnum, attname, atttypid) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
                        (SELECT sum(hashtextextended(enumlabel, oid::bigint)) FROM pg_enum)), 0)
