#include "capture/ddl/sequences.h"

bool sequences_note(Pg *source, const char *name, Error *err)
{
    int64_t after = 0;
    do {
        if (!pg_count(source, "SELECT millrace.note_sequences($1, $2)",
                      PG_ARGS(name, pg_number((uint64_t)after).text), &after, err))
            return FAIL_CONTEXT(err, "could not read the source's sequences");
    } while (after);
    return true;
}
