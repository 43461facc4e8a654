-- Stores the record of apply $1 and source $2. $3 and $4 are lists of numbers with commas between.
INSERT INTO millrace.copied_object VALUES ($1, $2, string_to_array($3, ',')::bigint[], string_to_array($4, ',')::bigint[])
ON CONFLICT (apply) DO UPDATE SET (source, titles, states) = (excluded.source, excluded.titles, excluded.states)
