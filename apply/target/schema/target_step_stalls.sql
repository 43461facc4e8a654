-- A retry that fails renews failed_at, and keeps here when the entry was first parked.
ALTER TABLE millrace.error ADD COLUMN IF NOT EXISTS parked_at timestamptz;
