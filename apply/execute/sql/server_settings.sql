-- The settings of an apply server's connection.

-- A plan that was cached while a table was small must still be fast when the table is large.
SET enable_seqscan = off;
SET max_parallel_workers_per_gather = 0;
-- The target's defaults, CHECKs, triggers and handlers expect its own time zone, date order and interval style.
-- An LCR's values are parsed the same under any of them.
RESET TimeZone;
RESET IntervalStyle;
RESET DateStyle;
-- Only ISO output can be parsed back to the same value. This leaves the order of day and month unchanged.
SET DateStyle = ISO;
