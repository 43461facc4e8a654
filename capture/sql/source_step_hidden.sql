-- Whether the rule hides or changes anything.
ALTER TABLE millrace.capture_pattern ADD COLUMN IF NOT EXISTS guards boolean NOT NULL DEFAULT true;
