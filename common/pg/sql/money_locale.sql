-- Gives the session the database's own lc_monetary.
DO $$
BEGIN
    RESET lc_monetary;
    PERFORM 1::pg_catalog.money;
EXCEPTION WHEN untranslatable_character THEN
    -- The database's encoding lacks the currency's symbol, so nobody there uses money in that locale.
    SET lc_monetary = 'C';
END $$;
