#include "capture/ddl/sequences.h"

/* Moves `*after` past the batch, or to 0 at the end. If it skips a locked sequence, it clears
 * `*has_all`, and says so in `err`. */
static bool note_batch(Pg *source, const char *name, bool only_advanced, uint32_t *after,
                       bool *has_all, Error *err)
{
    PGresult *result =
        pg_query(source, "SELECT * FROM millrace.emit_sequence_values($1, $2, $3)",
                 PG_ARGS(name, pg_number(*after).text, only_advanced ? "t" : "f"), err);
    if (!result)
        return FAIL_CONTEXT(err, "could not read the source's sequences");
    *after = (uint32_t)pg_integer(result, 0, "last");
    const char *locked = pg_text(result, 0, "locked");
    if (*locked) {
        error_set(err, ERROR_CONTENTION, "an open transaction on the source has locked sequence %s",
                  locked);
        *has_all = false;
    }
    PQclear(result);
    return true;
}

bool sequences_note(Pg *source, const char *name, Error *err)
{
    bool has_all = true;
    uint32_t after = 0;
    do {
        if (!note_batch(source, name, false, &after, &has_all, err))
            return false;
    } while (after);
    return has_all;
}

bool sequences_note_batch(Pg *source, const char *name, SequencePass *pass, Error *err)
{
    bool has_all;
    bool examines = !pass->has_examined && pass->after >= pass->examine_after;
    if (!note_batch(source, name, !examines, &pass->after, &has_all, err)) {
        *pass = (SequencePass){.examine_after = pass->examine_after};
        return false;
    }
    if (examines || (!pass->after && !pass->has_examined))
        pass->examine_after = pass->after;
    pass->has_examined = pass->after && (pass->has_examined || examines);
    return true;
}
