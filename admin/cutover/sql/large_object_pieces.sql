-- Two more queries for a WITH list: the large objects whose OIDs are in `given`, and their contents in pieces.
sized AS MATERIALIZED (
    -- 262144 is INV_READ, and 2 is SEEK_END.
    SELECT oid, lomowner, lomacl, lo_lseek64(lo_open(oid, 262144), 0, 2) AS size
    FROM given, pg_largeobject_metadata WHERE oid = ANY (oids)
), piece AS (
    SELECT oid, start, lo_get(oid, start, 1048576) AS data FROM sized, generate_series(0, size - 1, 1048576) start
)
