-- Whether apply $1 is part of a two-way pair or a ring, and whether it shares its target with another.
SELECT millrace.is_in_cycle($1) AS is_pair, EXISTS (SELECT FROM millrace.apply WHERE name <> $1) AS has_other_applies
