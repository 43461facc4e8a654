#include "capture/copy/awaited.h"

#include "capture/copy/archive.h"
#include "common/pg/outline.h"

bool awaited_is_archive(Source *source, const Relation *relation, uint64_t xid, Arena *arena,
                        bool *answer, Error *err)
{
    const RuleFile *applied = apply_rules_get(&source->apply_rules, source->config);
    const RuleFile none = {0};
    *answer = false;
    if (!applied)
        applied = &none;
    if (!archive_is_possible(&source->book->current) && !archive_is_possible(applied))
        return true;
    Charter charter;
    /* A copy is also the way past a backlog that the rules refuse, so a refusal is no error here.
     */
    if (!warden_charter(source, relation, xid, arena, &charter, err))
        return err->kind == ERROR_SETUP || err->kind == ERROR_USAGE;
    *answer = archive_is_kept(&charter, applied, relation->name, source->config->name, arena);
    return true;
}

bool awaited_admit(Roster *roster, Source *source, const Publisher *publisher, uint32_t relid,
                   const Policy *policy, Lcr *lcr, Arena *arena, Error *err)
{
    /* Once a write is missing, readers may not have the row that an update or a delete expects. */
    bool finds_row = lcr->op == LCR_INSERT || !(map_get(&roster->gaps, relid).number & GAP_WRITE);
    lcr->again = finds_row && archive_can_send(policy, lcr, publisher->distrusts_text, arena);
    return (lcr->again && lcr->op != LCR_DELETE) ||
           awaited_leave_out(roster, source, relid, lcr->op, err);
}

bool awaited_leave_out(Roster *roster, Source *source, uint32_t relid, LcrOp op, Error *err)
{
    if (!roster_is_muted(roster, relid))
        return true;
    unsigned gap = op == LCR_DELETE ? GAP_DELETE : op == LCR_TRUNCATE ? GAP_TRUNCATE : GAP_WRITE;
    MapValue *gaps = map_put(&roster->gaps, relid);
    if (gaps->number & gap || (gap != GAP_WRITE && !(gaps->number & GAP_WRITE)))
        return true;
    gaps->number |= gap;
    return pg_run(&source->pg, "SELECT millrace.note_gap($1, $2, ARRAY[$3])",
                  PG_ARGS(source->config->name, pg_number(relid).text,
                          gap == GAP_WRITE ? "write" : lcr_op_name(op)),
                  err);
}

bool awaited_leave_log_out(Roster *roster, Source *source, uint32_t relid, Error *err)
{
    map_put(&roster->gaps, relid)->number |= GAP_WRITE;
    return pg_run(&source->pg, "SELECT millrace.note_gap($1, $2, millrace.unread_ops($1, $2))",
                  PG_ARGS(source->config->name, pg_number(relid).text), err);
}

bool awaited_read_missed(Source *source, uint32_t relid, Arena *arena, LcrNames *missed, Error *err)
{
    const char *ops = pg_string(&source->pg,
                                "SELECT json_agg(op ORDER BY op) FROM millrace.copy_gap WHERE "
                                "capture = $1 AND relid = $2 AND op <> 'write'",
                                PG_ARGS(source->config->name, pg_number(relid).text), arena, err);
    if (ops && *ops)
        *missed = outline_parse_names(ops, arena);
    return ops != NULL;
}
