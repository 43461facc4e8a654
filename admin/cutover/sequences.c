#include "admin/cutover/sequences.h"

#include "admin/sql.h"
#include "common/log.h"
#include "common/pg/quote.h"
#include "common/text.h"

enum { PG_EXTENSION = 3079 };

struct SourceSequence {
    SourceSequence *next;
    const char *label;
    LcrTable target_name;      /* NULLs if the target has no sequence of its name. */
    const CatalogEntry *owner; /* The column that owns it, or NULL. */
    bool is_streamed;
    bool is_readable;
    bool cycles;
    const char *value; /* The last that it has given out. Empty if it has never been used. */
    const char *start;
    const char *increment;
    const char *setval; /* The last two arguments of a setval() that gives it this very state. */
};

/* One sequence for each statement, since each takes a lock. */
static bool read_value(AdminSession *session, LcrTable name, SourceSequence *sequence, Error *err)
{
    Arena *arena = session->arena;
    const char *quoted = quote_table(arena, name.schema, name.table);
    PGresult *row = pg_query(
        &session->source,
        arena_format(arena,
                     "SELECT CASE WHEN is_called THEN last_value WHEN last_value <> seqstart THEN "
                     "last_value::numeric - seqincrement END AS value, seqstart, seqincrement, "
                     "seqcycle, concat(last_value, ', ', is_called::text) AS setval "
                     "FROM %s, pg_sequence WHERE seqrelid = $1::regclass",
                     quoted),
        PG_ARGS(quoted), err);
    if (!row)
        return text_same(err->sqlstate, "42501");
    sequence->is_readable = true;
    sequence->cycles = pg_bool(row, 0, "seqcycle");
    sequence->value = pg_text_dup(row, 0, "value", arena);
    sequence->start = pg_text_dup(row, 0, "seqstart", arena);
    sequence->increment = pg_text_dup(row, 0, "seqincrement", arena);
    sequence->setval = pg_text_dup(row, 0, "setval", arena);
    PQclear(row);
    return true;
}

static bool add_sequence(AdminSession *session, LcrTable name, SourceSequence fields,
                         SourceSequence ***tail, Error *err)
{
    SourceSequence *sequence = **tail = arena_copy(session->arena, &fields, sizeof fields);
    sequence->label = quote_table_label(session->arena, name.schema, name.table);
    *tail = &sequence->next;
    return read_value(session, name, sequence, err);
}

static bool add_extension_sequences(AdminSession *session, const SchemaDiff *diff,
                                    SourceSequence ***tail, Error *err)
{
    PGresult *rows = pg_query(&session->source, sql_cutover_extension_sequences, NULL, err);
    bool ok = rows != NULL;
    for (int i = 0; ok && i < PQntuples(rows); i++) {
        ObjectAddress address = {.class = PG_EXTENSION,
                                 .oid = (uint32_t)pg_integer(rows, i, "extension")};
        const CatalogEntry *extension = catalog_find(&diff->source, address);
        LcrTable name = {.schema = pg_text_dup(rows, i, "schema_name", session->arena),
                         .table = pg_text_dup(rows, i, "name", session->arena)};
        if (extension && extension->is_expected)
            ok = add_sequence(session, name, (SourceSequence){.target_name = name}, tail, err);
    }
    PQclear(rows);
    return ok;
}

/* The stream carries the value of a sequence that the rules pass, under the name that they give. */
static bool is_streamed(const CatalogEntry *entry)
{
    const CatalogEntry *table = entry->owner_column ? entry->owner_column->parent : NULL;
    return entry->is_selected && !entry->is_unlogged && !(table && table->is_unlogged) &&
           (table || lcr_same_table(entry->new_name, entry->stream_name));
}

bool sequences_read(AdminSession *session, const SchemaDiff *diff, SourceSequence **list,
                    Error *err)
{
    SourceSequence **tail = list;
    *list = NULL;
    /* That setting is how a pair of 0.1.0 kept its ranges apart. */
    if (diff->is_pair && !session->config->capture.sequences)
        return true;
    for (const CatalogEntry *entry = diff->source.top.children; entry; entry = entry->next) {
        if (!entry_is(entry, "sequence") || !entry->is_expected)
            continue;
        SourceSequence fields = {.target_name = entry->match ? entry->match->name : (LcrTable){0},
                                 .owner = entry->is_selected ? entry->owner_column : NULL,
                                 .is_streamed = is_streamed(entry)};
        if (!add_sequence(session, entry->name, fields, &tail, err))
            return false;
    }
    return add_extension_sequences(session, diff, &tail, err);
}

/* The target's sequence that is being confirmed. */
typedef struct {
    const char *label;
    const char *relid;
} Counterpart;

static bool set_value(AdminSession *session, const char *setval, bool *is_set, Error *err)
{
    *is_set = pg_run(&session->target, setval, NULL, err);
    return *is_set || err->kind == ERROR_DATA;
}

/* Asks the routine that apply uses, so that the two agree. A sequence that has wrapped round is
 * neither behind nor ahead, so only the source's very state will do. */
static const char *judge(AdminSession *session, const SourceSequence *sequence,
                         Counterpart counterpart, bool must_equal, Error *err)
{
    if (must_equal)
        return pg_query_text(&session->target,
                             arena_format(session->arena,
                                          "SELECT CASE WHEN (last_value, is_called) <> (%s) THEN "
                                          "'behind' END FROM %s",
                                          sequence->setval, counterpart.label),
                             NULL, session->arena, err);
    return pg_query_text(&session->target,
                         "SELECT verdict FROM pg_sequence s, millrace.compare_sequence(s, "
                         "$2, $3, $4, $5) WHERE seqrelid = $1",
                         PG_ARGS(counterpart.relid, sequence->value, sequence->start,
                                 sequence->increment, session->config->apply.name),
                         session->arena, err);
}

static bool may_use_advances(AdminSession *session, bool *may, Error *err)
{
    return pg_query_bool(
        &session->target,
        "SELECT has_table_privilege(to_regclass('millrace.advanced_sequence'), 'DELETE')", NULL,
        may, err);
}

static bool is_only_advanced(AdminSession *session, Counterpart counterpart, bool *is_ours,
                             Error *err)
{
    if (!may_use_advances(session, is_ours, err))
        return false;
    return !*is_ours ||
           pg_query_bool(&session->target, sql_cutover_sequence_is_ours,
                         PG_ARGS(session->config->apply.name, counterpart.relid), is_ours, err);
}

static bool compare_values(AdminSession *session, const SourceSequence *sequence,
                           Counterpart counterpart, CutoverResult *result, Error *err)
{
    /* Apply only advances a sequence, so one that the source has set back is ahead here. It is
     * set back too, unless the application may have drawn from it already. */
    bool is_ours = false;
    if (!result->schema.is_pair && !is_only_advanced(session, counterpart, &is_ours, err))
        return false;
    bool must_equal = (sequence->cycles || is_ours) && !result->schema.is_pair;
    if (!must_equal && !*sequence->value)
        return true;
    const char *verdict = judge(session, sequence, counterpart, must_equal, err);
    if (!verdict)
        return false;
    const char *setval =
        arena_format(session->arena, "SELECT setval(%s, %s)", counterpart.relid, sequence->setval);
    bool is_behind = text_same(verdict, "behind");
    bool is_set = false;
    if (is_behind && (must_equal || !sequence->is_streamed) && !result->schema.is_pair &&
        !set_value(session, setval, &is_set, err))
        return false;
    if (text_same(verdict, "own_range"))
        log_warning("sequence %s of the target has a range of its own, and stays in it",
                    counterpart.label);
    else if (is_behind && !is_set)
        result->verdict = CUTOVER_SEQUENCE_BEHIND;
    else if (text_same(verdict, "diverged"))
        result->verdict = CUTOVER_SEQUENCE_FAR_BEHIND;
    result->sequence = counterpart.label;
    result->setval = setval;
    return true;
}

/* Confirms the target's sequence `name`, or with `column` the one that supplies that column. */
static bool check_counterpart(AdminSession *session, const SourceSequence *sequence, LcrTable name,
                              const char *column, CutoverResult *result, Error *err)
{
    PGresult *row = pg_query_prepared(&session->target, sql_cutover_counterpart,
                                      PG_ARGS(name.schema, name.table, column), err);
    if (!row)
        return false;
    bool ok = true;
    if (PQntuples(row) && !sequence->is_readable) {
        result->verdict = CUTOVER_SOURCE_SEQUENCE_UNREADABLE;
        result->sequence = sequence->label;
    } else if (PQntuples(row) && !pg_bool(row, 0, "is_readable")) {
        result->verdict = CUTOVER_TARGET_SEQUENCE_UNREADABLE;
        result->sequence = pg_text_dup(row, 0, "label", session->arena);
    } else if (PQntuples(row)) {
        Counterpart counterpart = {.label = pg_text_dup(row, 0, "label", session->arena),
                                   .relid = pg_text(row, 0, "relid")};
        ok = compare_values(session, sequence, counterpart, result, err);
    }
    PQclear(row);
    return ok;
}

/* Each of a table's destinations may have a sequence of its own for the column. */
static bool check_sequence(AdminSession *session, const SourceSequence *sequence,
                           CutoverResult *result, Error *err)
{
    const CatalogEntry *table = sequence->owner ? sequence->owner->parent : NULL;
    if (sequence->target_name.table &&
        !check_counterpart(session, sequence, sequence->target_name, "", result, err))
        return false;
    if (!table || !table->mapping || (sequence->target_name.table && !table->is_split))
        return true;
    for (const Destination *destination = table->mapping->destinations; destination;
         destination = destination->next)
        for (size_t i = 0; i < destination->columns.count && result->verdict == CUTOVER_SAFE; i++)
            if (text_same(destination->origins[i], sequence->owner->name.table) &&
                !check_counterpart(session, sequence, destination->name,
                                   destination->columns.names[i], result, err))
                return false;
    return true;
}

/* The application may use the target from now on, so a two-way pair that is set up later must not
 * set these sequences back. */
static bool forget_advances(AdminSession *session, Error *err)
{
    bool may_delete;
    if (!may_use_advances(session, &may_delete, err))
        return false;
    if (!may_delete)
        return true;
    return pg_run(&session->target, "DELETE FROM millrace.advanced_sequence WHERE apply = $1",
                  PG_ARGS(session->config->apply.name), err);
}

bool sequences_confirm(AdminSession *session, const SourceSequence *list, CutoverResult *result,
                       Error *err)
{
    for (const SourceSequence *sequence = list; sequence; sequence = sequence->next) {
        if (!check_sequence(session, sequence, result, err))
            return false;
        if (result->verdict != CUTOVER_SAFE)
            return true;
    }
    return forget_advances(session, err);
}
