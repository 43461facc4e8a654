#include "admin/verify/verify_queries.h"

#include "admin/verify/derived_rows.h"
#include "common/pg/quote.h"
#include "common/text.h"

#include <string.h>

#define EXPECTED "pg_temp.millrace_expected"

/* The quick hash depends on the encoding and the byte order. */
static bool hashes_alike(AdminSession *session, bool *alike, Error *err)
{
    static const char probe[] =
        "SELECT current_setting('server_encoding') || hashtextextended('all rows alike', 0)";
    const char *source = pg_query_text(&session->source, probe, NULL, session->arena, err);
    if (!source)
        return false;
    const char *target = pg_query_text(&session->target, probe, NULL, session->arena, err);
    *alike = text_same(source, target);
    return target != NULL;
}

static const char *hash_sql(const char *columns, bool is_quick, Arena *arena)
{
    return arena_format(arena,
                        is_quick ? "hashtextextended(ROW(%s)::text, 0)"
                                 : "('x' || left(encode(sha256(convert_to(ROW(%s)::text, 'UTF8')), "
                                   "'hex'), 16))::bit(64)::bigint",
                        columns);
}

#define LOOKUP_END ") k)"

/* Returns a condition for the keys in a JSON array, up to that array, or NULL if the key cannot be
 * looked up. `names` are the side's own names for the compared columns. */
static const char *lookup_start(const VerifyQueries *queries, const char *const *names)
{
    Arena *arena = queries->session->arena;
    const char *columns = "";
    const char *values = "";
    for (size_t i = 0; i < queries->key.count; i++) {
        size_t index = lcr_names_find(queries->columns, queries->key.names[i]);
        const char *type = queries->types.names[index];
        const char *comma = i ? ", " : "";
        /* An extension's operators are not on the search path. */
        if (strchr(type, '.'))
            return NULL;
        columns = arena_format(arena, "%s%st.%s", columns, comma, quote_name(arena, names[index]));
        values = arena_format(arena, "%s%s(k.value ->> %zu)::%s", values, comma, i, type);
    }
    return queries->key.count ? arena_format(arena, "(%s) IN (SELECT %s FROM json_array_elements(",
                                             columns, values)
                              : NULL;
}

/* Whether the source has the key's columns with the same values and types. */
static bool source_has_key(const VerifyQueries *queries)
{
    for (size_t i = 0; i < queries->key.count; i++) {
        size_t index = lcr_names_find(queries->columns, queries->key.names[i]);
        if (!text_same(queries->types.names[index],
                       table_def_type_name(&queries->source_table, queries->origins[index])))
            return false;
    }
    return !queries->money.has_money;
}

static SideQueries make_side(const VerifyQueries *queries, Pg *pg, const char *from,
                             const char *const *names, bool is_quick)
{
    Arena *arena = queries->session->arena;
    LcrNames key = queries->key;
    const char *row = quote_names(arena, "t.", names, queries->columns.count);
    const char *row_hash = hash_sql(row, is_quick, arena);
    SideQueries side = {
        .pg = pg,
        .from = from,
        .key_hash = row_hash,
        .row_hash = row_hash,
        .key_json = arena_format(arena, "json_build_array(left(ROW(%s)::text, 200))", row),
        .version = "t.xmin::text::bigint",
        .kept = "false",
    };
    const char *columns = "";
    const char *texts = "";
    for (size_t i = 0; i < key.count; i++) {
        const char *name = quote_name(arena, names[lcr_names_find(queries->columns, key.names[i])]);
        const char *comma = i ? ", " : "";
        columns = arena_format(arena, "%s%st.%s", columns, comma, name);
        texts = arena_format(arena, "%s%sCASE num_nulls(t.%s) WHEN 0 THEN concat(t.%s) END", texts,
                             comma, name, name);
    }
    if (key.count) {
        side.key_hash = hash_sql(columns, is_quick, arena);
        side.key_json = arena_format(arena, "json_build_array(%s)", texts);
    }
    side.search =
        arena_format(arena, "$1::json IS NOT NULL AND %s = ANY ($2::bigint[])", side.key_hash);
    const char *lookup = lookup_start(queries, names);
    side.lookup = lookup
                      ? arena_format(arena, "$2::bigint[] IS NOT NULL AND %s$1" LOOKUP_END, lookup)
                      : side.search;
    return side;
}

static bool is_usable_key(LcrNames key, LcrNames compared)
{
    for (size_t i = 0; i < key.count; i++)
        if (!lcr_names_include(compared, key.names[i]))
            return false;
    return key.count > 0;
}

/* Chooses the columns to compare, and the key. Returns what the target lacks, or NULL. */
static const char *match_columns(VerifyQueries *queries, const TableDef *target)
{
    const Destination *destination = queries->destination;
    Arena *arena = queries->session->arena;
    if (!table_def_exists(target))
        return "the target has no such table";
    size_t most = destination->columns.count + target->generated.count;
    queries->columns.names = ARENA_NEW(arena, const char *, most);
    queries->types.names = ARENA_NEW(arena, const char *, most);
    queries->is_derived = !table_mapping_is_plain(queries->mapping, destination);
    queries->origins = ARENA_NEW(arena, const char *, most);
    for (size_t i = 0; i < destination->columns.count; i++) {
        const char *name = destination->columns.names[i];
        const char *type = table_def_type_name(target, name);
        if (!type && !lcr_names_include(target->generated, name))
            return arena_format(arena, "the target has no column \"%s\" to write to", name);
        if (!type || table_mapping_column_varies(destination, name))
            continue;
        queries->is_derived |=
            !text_same(type, table_def_type_name(&queries->source_table, destination->origins[i]));
        queries->columns.names[queries->columns.count++] = name;
        queries->origins[queries->types.count] = destination->origins[i];
        queries->types.names[queries->types.count++] = type;
    }
    if (is_usable_key(destination->key, queries->columns))
        queries->key = destination->key;
    else if (is_usable_key(destination->primary_key, queries->columns))
        queries->key = destination->primary_key;
    return NULL;
}

/* Each server computes these itself, and another collation or function can give other values. */
static void add_generated_columns(VerifyQueries *queries, const TableDef *target)
{
    for (size_t i = 0; i < target->generated.count; i++) {
        const char *name = target->generated.names[i];
        if (!lcr_names_include(queries->source_table.generated, name) || text_same(name, "?"))
            continue;
        queries->origins[queries->columns.count] = name;
        queries->columns.names[queries->columns.count++] = name;
    }
}

VerifyQueries verify_queries_new(AdminSession *session, const TableMapping *mapping,
                                 const Destination *destination, Pg *scratch)
{
    return (VerifyQueries){.session = session,
                           .mapping = mapping,
                           .destination = destination,
                           .scratch = scratch,
                           .allowance =
                               table_mapping_allowance(mapping, destination, session->arena)};
}

bool verify_queries_prepare(VerifyQueries *queries, Error *err)
{
    AdminSession *session = queries->session;
    const Destination *destination = queries->destination;
    LcrTable source = queries->mapping->table.name;
    TableDef target;
    bool is_quick;
    if (!table_def_by_name(&session->source, source, session->arena, &queries->source_table, err))
        return false;
    if (!table_def_by_name(&session->target, destination->name, session->arena, &target, err))
        return false;
    queries->missing = match_columns(queries, &target);
    if (queries->missing)
        return true;
    if (!hashes_alike(session, &is_quick, err))
        return false;
    if (!verify_money_prepare(&queries->money, session, &queries->source_table, &target, err))
        return false;
    queries->is_derived |= queries->money.changes_counts;
    is_quick |= queries->is_derived;
    if (!queries->is_derived)
        add_generated_columns(queries, &target);
    queries->actual = make_side(
        queries, &session->target,
        arena_format(session->arena, "%s%s t WHERE (%s)", target.partitioned ? "" : "ONLY ",
                     quote_table(session->arena, destination->name.schema, destination->name.table),
                     destination->owned),
        queries->columns.names, is_quick);
    queries->actual.kept = queries->allowance.kept;
    if (!queries->is_derived) {
        queries->expected =
            make_side(queries, &session->source,
                      arena_format(session->arena, "ONLY %s t WHERE true",
                                   quote_table(session->arena, source.schema, source.table)),
                      queries->origins, is_quick);
        return true;
    }
    queries->expected = make_side(queries, queries->scratch, EXPECTED " t WHERE true",
                                  queries->columns.names, is_quick);
    queries->expected.version = "t.\"version$$\"";
    queries->source_lookup =
        source_has_key(queries) ? lookup_start(queries, queries->origins) : NULL;
    return admin_connect_target_restricted(session, queries->scratch, err);
}

/* Returns a condition on the source's rows, or NULL after an error. */
static const char *source_filter(const VerifyQueries *queries, const char *keys, Arena *arena,
                                 Error *err)
{
    Pg *source = &queries->session->source;
    char *literal = PQescapeLiteral(source->conn, keys, strlen(keys));
    if (!literal) {
        pg_fail(source, NULL, err);
        return NULL;
    }
    const char *filter = arena_format(arena, "%s%s" LOOKUP_END, queries->source_lookup, literal);
    PQfreemem(literal);
    return filter;
}

bool verify_queries_derive(VerifyQueries *queries, const char *keys, Error *err)
{
    if (!queries->is_derived)
        return true;
    Arena arena = {0};
    bool takes_few = keys && queries->source_lookup;
    /* A busy row is read thousands of times, and each new table would leave rows in the catalog. */
    const char *empty =
        takes_few && queries->holds_few
            ? "DELETE FROM " EXPECTED
            : arena_format(&arena,
                           "DROP TABLE IF EXISTS " EXPECTED "; CREATE TABLE " EXPECTED
                           " (\"version$$\" bigint%s%s)",
                           queries->columns.count ? ", " : "",
                           quote_definitions(&arena, queries->columns.names, queries->types.names,
                                             queries->columns.count));
    DerivedRows rows = {.queries = queries,
                        .filter = takes_few ? source_filter(queries, keys, &arena, err) : "true",
                        .to = queries->scratch,
                        .copy_in = arena_format(&arena, "%s; COPY " EXPECTED " FROM STDIN", empty),
                        .columns = queries->columns,
                        .has_version = true};
    queries->holds_few = takes_few;
    bool ok = rows.filter && derived_rows_copy(&rows, err);
    arena_free(&arena);
    return ok;
}
