#include "apply/read/upstream.h"

#include "common/map.h"

bool upstream_note(Pg *target, Pg *user_reads, const char *apply, const Lcr *lcr, uint64_t *noted,
                   Error *err)
{
    if (lcr->op != LCR_HEARTBEAT || lcr_heartbeat(lcr)->truncated.count)
        return true;
    Arena arena = {0};
    const char *source = lcr_database(lcr->header.stream, &arena);
    const char *ids = source;
    for (size_t i = 0; i < lcr_heartbeat(lcr)->upstream.count; i++)
        if (strcmp(lcr_heartbeat(lcr)->upstream.names[i], source) != 0)
            ids = arena_format(&arena, "%s %s", ids, lcr_heartbeat(lcr)->upstream.names[i]);
    uint64_t hash = hash_string(ids, 0);
    bool ok = true;
    if (hash != *noted)
        ok = pg_run(target, "SELECT millrace.record_upstream($1, $2, $3, $4, $5)",
                    PG_ARGS(apply, lcr->header.stream, pg_number(lcr->header.position.scn).text,
                            pg_number(lcr->header.position.sub).text, ids),
                    err);
    *noted = hash;
    arena_free(&arena);
    if (!ok)
        return FAIL_CONTEXT(err, "could not record which databases feed the stream");
    return pg_run(user_reads, "SELECT millrace.review_sequences($1, true)", PG_ARGS(apply), err);
}
