-- Whether any of the words in $1 may name a function that gives another result on the target. One
-- that is not PostgreSQL's own may have been replaced or dropped since.
SELECT EXISTS (
    SELECT FROM unnest($1::text[]) w(word)
    WHERE EXISTS (SELECT FROM pg_proc WHERE proname = w.word::name AND pronamespace <> 'pg_catalog'::regnamespace)
       OR NOT (EXISTS (SELECT FROM pg_type WHERE typname = w.word::name AND typnamespace = 'pg_catalog'::regnamespace)
               OR coalesce((SELECT bool_and(provolatile = 'i') FROM pg_proc WHERE proname = w.word::name),
                           w.word IN (SELECT k.word FROM pg_get_keywords() k))))
