-- Checks that keep a write from having another effect on the target than the change had on the source.

-- The error to report if a rewrite rule would change `command` (INSERT, UPDATE or DELETE) on the table, else
-- NULL. A rule that is ENABLE ALWAYS or ENABLE REPLICA also rewrites apply's statements, and no setting
-- disables it. A trigger to which "millrace cutover" has given such a state gets the error too, since the stream
-- already has its effects.
CREATE OR REPLACE FUNCTION millrace.rewrite_rule_error(target regclass, command text, OUT message text, OUT hint text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT format('rule %s of table %s would rewrite the %s', string_agg(quote_ident(rulename), ', ' ORDER BY rulename),
                  target, command),
           format('Run ALTER TABLE %s %s on the target. The rule then still fires for the target''s own application,'
                  ' and not for apply.',
                  target, string_agg('ENABLE RULE ' || quote_ident(rulename), ', ' ORDER BY rulename))
    INTO message, hint FROM pg_rewrite
    WHERE ev_class = target AND ev_enabled IN ('A', 'R')
      AND ev_type::text = CASE command WHEN 'UPDATE' THEN '2' WHEN 'INSERT' THEN '3' WHEN 'DELETE' THEN '4' END
    HAVING count(*) > 0;
    IF FOUND THEN
        RETURN;
    END IF;
    SELECT format('trigger %s of table %s has had the source''s state since a cutover, and would fire a second time',
                  string_agg(DISTINCT quote_ident(tgname), ', '), target),
           format('If that was a rehearsal, run this on the target, and retry: %s',
                  string_agg(format('ALTER TABLE %s %s TRIGGER %I;', tgrelid::regclass,
                                    CASE tgenabled WHEN 'A' THEN 'ENABLE' ELSE 'DISABLE' END, tgname), ' ' ORDER BY oid))
    INTO message, hint FROM pg_trigger
    WHERE tgrelid = ANY (millrace.table_tree(target)) AND tgenabled IN ('A', 'R')
      AND tgtype & CASE command WHEN 'INSERT' THEN 4 WHEN 'DELETE' THEN 8 WHEN 'UPDATE' THEN 16 END <> 0
      AND 'trigger ' || oid IN (SELECT object FROM millrace.carried_object WHERE starts_with(object, 'trigger '))
    HAVING count(*) > 0;
END $$;

-- Raises that error. A routine calls this before it runs these commands on a user's table.
CREATE OR REPLACE FUNCTION millrace.check_rewrite_rules(target regclass, VARIADIC commands text[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    problem record;
BEGIN
    FOR problem IN SELECT r.* FROM unnest(commands) c, millrace.rewrite_rule_error(target, c) r
        WHERE r.message IS NOT NULL LOOP
        RAISE USING ERRCODE = 'MR021', MESSAGE = problem.message, HINT = problem.hint;
    END LOOP;
END $$;

-- Raises an error for a row that does not satisfy `owns`. It is called from the RETURNING clause of the write.
CREATE OR REPLACE FUNCTION millrace.raise_row_not_owned(owned text)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE 'the row would be outside what this apply owns: %', owned USING ERRCODE = 'MR022',
        HINT = 'Another source''s copy or TRUNCATE could erase it there. Correct "owns" in the rule file,'
               ' or edit or skip the change.';
END $$;

-- For execute_lcr(): checks a row against the conditions that apply has put in setting
-- millrace.row_checks_<oid>. `step` is "found" for the row that is about to change, and "written" for the
-- result.
CREATE OR REPLACE FUNCTION millrace.check_handler_row(target regclass, step text, row_table oid, row_id tid, user_path text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    row_check record;
    passes    boolean;
    query     text;
BEGIN
    FOR row_check IN
        SELECT * FROM json_to_recordset(nullif(current_setting('millrace.row_checks_' || target::oid, true), '')::json)
                      g(step text, condition text, code text, message text, hint text)
        WHERE g.step = check_handler_row.step
    LOOP
        query := format('SELECT (%s) IS TRUE FROM %s t WHERE t.tableoid OPERATOR(pg_catalog.=) $1'
                        ' AND t.ctid OPERATOR(pg_catalog.=) $2',
                        row_check.condition, target);
        PERFORM set_config('search_path', user_path, true);
        EXECUTE query INTO passes USING row_table, row_id;
        SET LOCAL search_path = pg_catalog, pg_temp;
        IF NOT passes THEN
            RAISE USING ERRCODE = row_check.code, MESSAGE = row_check.message, HINT = row_check.hint;
        END IF;
    END LOOP;
END $$;
