-- The values that a DDL's LCR has for added columns are printed in the C locale.
ALTER FUNCTION millrace.execute_ddl SET lc_monetary = 'C';
