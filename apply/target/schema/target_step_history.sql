-- The source's last commit up to each position, by which capture notices a restored source. 0 is unknown.
ALTER TABLE millrace.apply
    ADD COLUMN IF NOT EXISTS commit_scn bigint NOT NULL DEFAULT 0,
    ADD COLUMN IF NOT EXISTS commit_time_us bigint NOT NULL DEFAULT 0,
    ADD COLUMN IF NOT EXISTS adopted_on timestamptz;  -- When the server had started on which it took up its stream.
ALTER TABLE millrace.apply_range
    ADD COLUMN IF NOT EXISTS commit_scn bigint NOT NULL DEFAULT 0,
    ADD COLUMN IF NOT EXISTS commit_time_us bigint NOT NULL DEFAULT 0;

DROP FUNCTION IF EXISTS millrace.record_progress(text, bigint, boolean, bigint, bigint, bigint, bigint, bigint, bigint);
