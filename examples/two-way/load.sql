DO $$
BEGIN
    FOR i IN 1..200 LOOP
        UPDATE profile SET score = floor(random() * 1000) WHERE id = 1 + i % 20;
        COMMIT;
    END LOOP;
END $$;
