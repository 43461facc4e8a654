#include "cli/comparison_print.h"

#include "cli/terminal.h"
#include "common/text.h"

#include <inttypes.h>
#include <stdio.h>

enum { LONGEST_VALUE = 300, MOST_TOLERATED = 20 };

static void print_key(const KeyDifference *difference)
{
    Buffer key = {0};
    for (size_t i = 0; i < difference->columns.count; i++)
        buffer_format(&key, "%s%s=%s", i ? ", " : "", difference->columns.names[i],
                      difference->values[i] ? difference->values[i] : "NULL");
    terminal_paragraph(2, "%s: %s", verify_difference_name(difference->kind), buffer_string(&key));
    buffer_free(&key);
}

static void describe_counts(const VerifiedTable *table, Buffer *line)
{
    const char *at_least = table->has_more ? "at least " : "";
    if (table->differences)
        buffer_format(line, "%s%" PRId64 " key%s among ", at_least, table->differences,
                      text_plural(table->differences));
    buffer_format(line, "%" PRId64 " row%s", table->rows, text_plural(table->rows));
    if (table->kept)
        buffer_format(line, "; the rules keep %" PRId64 " that the source has deleted",
                      table->kept);
    if (table->changing)
        buffer_format(line, "; %" PRId64 " changed too often to compare", table->changing);
    if (table->undecided)
        buffer_format(line, "; %s%" PRId64 " may differ on purpose, as %s", at_least,
                      table->undecided, table->why_undecided);
}

void comparison_print_table(const VerifiedTable *table)
{
    Buffer line = {0};
    buffer_add_string(&line, table->table);
    if (!text_same(table->table, table->target_table))
        buffer_format(&line, " as %s", table->target_table);
    buffer_format(&line, ": %s, ", verify_state_name(table->state));
    if (table->reason)
        buffer_format(&line, "as %s", table->reason);
    else
        describe_counts(table, &line);
    terminal_paragraph(0, "%s", buffer_string(&line));
    for (size_t i = 0; i < table->key_count; i++)
        print_key(&table->keys[i]);
    if (table->differences + table->undecided > (int64_t)table->key_count)
        terminal_paragraph(2, "... verify --limit shows more");
    fflush(stdout);
    buffer_free(&line);
}

/* A function's or a view's text is too long to show, and is in the script. */
static void print_value(const char *side, const char *value)
{
    if (value && strlen(value) <= LONGEST_VALUE && !strchr(value, '\n'))
        terminal_paragraph(4, "%s: %s", side, value);
}

static void print_difference(const SchemaDifference *difference)
{
    Arena arena = {0};
    terminal_paragraph(2, "%s", difference_message(difference, &arena));
    if (difference->state == SCHEMA_DIFFERENT) {
        print_value("source", difference->expected_value);
        print_value("target", difference->actual->value);
    }
    if (difference->hint)
        terminal_paragraph(4, "%s", difference->hint);
    arena_free(&arena);
}

void comparison_print_differences(const SchemaFindings *findings)
{
    size_t count = findings->differences.count;
    printf("The schemas have %zu difference%s:\n", count, text_plural((int64_t)count));
    for (const SchemaDifference *item = findings->differences.first; item; item = item->next)
        print_difference(item);
    if (!findings->script)
        return;
    Arena arena = {0};
    terminal_script("\n-- To run on the target:\n%s\n", findings_script(findings, &arena));
    arena_free(&arena);
    fflush(stdout);
}

void comparison_print_tolerated(const SchemaFindings *findings)
{
    size_t others = 0;
    if (findings->tolerated.count)
        puts("These fail nothing:");
    for (const SchemaDifference *item = findings->tolerated.first; item; item = item->next)
        if (item->state == SCHEMA_LEFT_OUT || ++others <= MOST_TOLERATED)
            print_difference(item);
    if (others > MOST_TOLERATED)
        terminal_paragraph(2, "... and %zu more, which --json lists", others - MOST_TOLERATED);
}

static const char *and_more(size_t count, const char *noun, Arena *arena)
{
    return count > 1 ? arena_format(arena, " (and %zu more %s%s)", count - 1, noun,
                                    text_plural((int64_t)count - 1))
                     : "";
}

const char *comparison_describe_schema(const SchemaFindings *findings, Arena *arena)
{
    return arena_format(arena, "%s%s", difference_message(findings->differences.first, arena),
                        and_more(findings->differences.count, "difference", arena));
}

const char *comparison_describe_rows(VerifiedTables tables, Arena *arena)
{
    size_t different = verified_tables_count(tables, VERIFY_DIFFERENT);
    size_t unequal = tables.count - verified_tables_count(tables, VERIFY_EQUAL);
    for (const VerifiedTable *table = tables.items; table < tables.items + tables.count; table++) {
        if (different ? table->state != VERIFY_DIFFERENT : table->state == VERIFY_EQUAL)
            continue;
        return arena_format(arena,
                            different ? "the rows of table %s differ%s"
                                      : "not all rows of table %s could be compared%s",
                            table->target_table,
                            and_more(different ? different : unequal, "table", arena));
    }
    return NULL;
}

bool comparison_read_jobs(const Invocation *invocation, RowVerifyOptions *options, Error *err)
{
    *options =
        (RowVerifyOptions){.jobs = VERIFY_DEFAULT_JOBS, .key_limit = VERIFY_DEFAULT_KEY_LIMIT};
    if (!option_number(invocation, "jobs", VERIFY_MAX_JOBS, &options->jobs, err))
        return false;
    return options->jobs > 0 || FAIL(err, ERROR_USAGE, "--jobs needs a number from 1");
}
