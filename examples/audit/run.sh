#!/usr/bin/env bash
source "$(dirname "$0")/../common.sh"

table="CREATE TABLE account (id int PRIMARY KEY, balance numeric)"
database bank -c "$table" -c "INSERT INTO account VALUES (1, 100.00)"
database bank_audit -c "$table" -f target.sql
start millrace.yml
catch_up millrace.yml

sql bank <<'END'
BEGIN;
UPDATE account SET balance = balance - 25 WHERE id = 1;
INSERT INTO account VALUES (2, 25.00);
COMMIT;
DELETE FROM account WHERE id = 1;
END
catch_up millrace.yml
sql bank_audit -c "SELECT op, old, new FROM history ORDER BY scn, seq" -c "TABLE account"
