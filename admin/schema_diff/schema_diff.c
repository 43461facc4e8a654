#include "admin/schema_diff/schema_diff.h"

#include "admin/schema_diff/catalog.h"
#include "admin/schema_diff/fix_script.h"
#include "admin/schema_diff/matching.h"
#include "admin/schema_diff/prober.h"
#include "admin/schema_diff/selection.h"
#include "admin/sql.h"
#include "common/log.h"
#include "common/text.h"

enum { MAX_ROUNDS = 4 };

/* A role that may not read schema millrace sees no other apply. */
static bool read_topology(AdminSession *session, SchemaDiff *diff, bool *has_other_applies,
                          Error *err)
{
    bool may_ask;
    *has_other_applies = false;
    if (!pg_query_bool(&session->target, sql_topology_is_readable, NULL, &may_ask, err))
        return false;
    if (!may_ask)
        return true;
    PGresult *row =
        pg_query(&session->target, sql_topology, PG_ARGS(session->config->apply.name), err);
    if (!row)
        return false;
    diff->is_pair = pg_bool(row, 0, "is_pair");
    *has_other_applies = pg_bool(row, 0, "has_other_applies");
    PQclear(row);
    return true;
}

static bool read_roles(AdminSession *session, Arena *arena, Selection *selection,
                       MatchOptions *options, Error *err)
{
    static const char sql[] = "SELECT quote_ident(coalesce(nullif($1, ''), session_user))";
    const char *user = session->config->apply.user;
    const char *const own[] = {"", user ? user : ""};
    for (size_t i = 0; i < 2; i++) {
        const char *role = pg_query_text(&session->target, sql, PG_ARGS(own[i]), arena, err);
        if (!role)
            return false;
        options->apply_roles = lcr_names_with(options->apply_roles, role, arena);
    }
    selection->source_login = pg_query_text(&session->source, sql, PG_ARGS(""), arena, err);
    return selection->source_login != NULL;
}

/* Capture sends a sequence's value only when it changes. One that may not be read is left as it is
 * created, and cutover says so. */
static bool add_sequence_values(AdminSession *session, SchemaDiff *diff, Error *err)
{
    for (CatalogEntry *entry = diff->source.top.children; entry; entry = entry->next) {
        if (!entry_is(entry, "sequence") || !entry->is_expected || entry->match)
            continue;
        const char *setval = pg_query_text(
            &session->source,
            arena_format(&diff->arena,
                         "SELECT format('SELECT pg_catalog.setval(%%L::regclass, %%s)', $1::text, "
                         "last_value) FROM %s WHERE is_called",
                         entry->label),
            PG_ARGS(entry->label), &diff->arena, err);
        if (!setval && err->kind != ERROR_DATA)
            return false;
        CatalogEntry value = {
            .kind = "value", .create = setval, .phase = FIX_PHASE_PRIVILEGES, .is_expected = true};
        if (setval && *setval)
            entry_add(entry, &value, &diff->arena);
    }
    return true;
}

static bool compare_catalogs(AdminSession *session, const SchemaDiffRequest *request,
                             SchemaDiff *diff, Error *err)
{
    Selection selection = {.rules = session->rules,
                           .pipeline = session->config->name,
                           .mappings = session->mappings,
                           .mapping_count = session->mapping_count,
                           .chosen = request->chosen};
    Prober prober = {.session = session, .assumes_agreement = request->skips_probes};
    MatchOptions options = {.probes_agree = prober_agree,
                            .context = &prober,
                            .only_chosen = request->chosen != NULL,
                            .wants_interim_states = request->wants_interim_states,
                            .copied = request->copied};
    bool has_other_applies;
    if (!read_topology(session, diff, &has_other_applies, err))
        return false;
    if (!read_roles(session, &diff->arena, &selection, &options, err))
        return false;
    diff->is_whole_database =
        !has_other_applies && selection_is_whole_database(&selection, &diff->arena);
    selection.is_whole_database = diff->is_whole_database;
    selection.is_pair = diff->is_pair;
    options.is_shared = has_other_applies;
    selection_apply(&selection, &diff->source, &diff->target);

    Renaming renaming = renaming_new(&diff->source);
    bool ok =
        matching_compare(&options, &renaming, &diff->source, &diff->target, &diff->findings, err);
    pg_close(&prober.restricted);
    if (ok && request->sets_sequences && !diff->is_pair)
        ok = add_sequence_values(session, diff, err);
    if (ok)
        fix_script_write(&renaming, &diff->source, &diff->target, &diff->findings);
    renaming_free(&renaming);
    return ok;
}

static bool read_catalog(AdminSession *session, Pg *pg, Arena *arena, Catalog *catalog, Error *err)
{
    int source_version = PQserverVersion(session->source.conn);
    int target_version = PQserverVersion(session->target.conn);
    CatalogOptions options = {
        .target_database =
            pg_query_text(&session->target, "SELECT current_database()", NULL, arena, err),
        .oldest_version = source_version < target_version ? source_version : target_version};
    return options.target_database && catalog_read(pg, &options, arena, catalog, err);
}

bool schema_diff_source_digest(AdminSession *session, uint64_t *digest, Error *err)
{
    Arena arena = {0};
    Catalog again = {0};
    bool ok = read_catalog(session, &session->source, &arena, &again, err);
    *digest = again.digest;
    catalog_free(&again);
    arena_free(&arena);
    return ok;
}

bool schema_diff_source_has_changed(AdminSession *session, const SchemaDiff *diff,
                                    bool *has_changed, Error *err)
{
    uint64_t digest;
    bool ok = schema_diff_source_digest(session, &digest, err);
    *has_changed = digest != diff->source.digest;
    return ok;
}

static bool compare_once(AdminSession *session, const SchemaDiffRequest *request, SchemaDiff *diff,
                         Error *err)
{
    schema_diff_free(diff);
    if (!read_catalog(session, &session->source, &diff->arena, &diff->source, err))
        return false;
    if (request->catch_up && !request->catch_up(request->context, err))
        return false;
    if (!read_catalog(session, &session->target, &diff->arena, &diff->target, err))
        return false;
    return compare_catalogs(session, request, diff, err);
}

bool schema_diff_run(AdminSession *session, const SchemaDiffRequest *request, SchemaDiff *diff,
                     Error *err)
{
    for (int round = 1;; round++) {
        bool is_changed = false;
        if (!compare_once(session, request, diff, err))
            return false;
        if (request->catch_up && diff->findings.differences.count &&
            !schema_diff_source_has_changed(session, diff, &is_changed, err))
            return false;
        if (!is_changed)
            return true;
        if (round == MAX_ROUNDS)
            break;
        log_info("the source's schema has changed meanwhile; comparing again");
        if (!request->chosen && !admin_map_tables(session, err))
            return false;
    }
    log_warning("the source's schema keeps changing, so some of the differences may be lag");
    return true;
}

void schema_diff_free(SchemaDiff *diff)
{
    catalog_free(&diff->source);
    catalog_free(&diff->target);
    arena_free(&diff->arena);
    *diff = (SchemaDiff){0};
}
