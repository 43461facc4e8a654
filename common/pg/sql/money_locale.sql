-- Gives the session the database's own lc_monetary, unless that has as many decimal places as C.
DO $$
BEGIN
    RESET lc_monetary;
    IF pg_catalog.scale(1::pg_catalog.money::pg_catalog.numeric) OPERATOR(pg_catalog.=) 2 THEN
        SET lc_monetary = 'C';
    END IF;
EXCEPTION WHEN untranslatable_character THEN
    -- The database's encoding lacks the currency's symbol, so nobody there uses money in that locale.
    SET lc_monetary = 'C';
END $$;
