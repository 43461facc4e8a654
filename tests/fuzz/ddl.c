/* A script, or an error context that holds one. Each statement then meets a transformation, after
 * which a removed column's values must be gone. */
#include "capture/ddl/ddl_event.h"
#include "capture/ddl/ddl_normalize.h"
#include "rules/sql/ddl_rewrite.h"
#include "rules/sql/foreign_keys.h"
#include "rules/sql/tokens.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static void check_concealed(const Lcr *lcr, Arena *arena)
{
    SqlTokens p = tokens_of(lcr, arena);
    bool names_it = false;
    bool has_value = false;
    for (const SqlToken *word = p.words; word < p.words + p.count; word++) {
        names_it |= word->name && strcmp(word->name, "card") == 0;
        has_value |= word->lexeme.kind == LEXEME_LITERAL;
    }
    assert(!names_it || !has_value);
}

static void pin_and_strip(Lcr lcr, Arena *arena)
{
    LcrNames columns = {.names = (const char *[]){"a"}, .count = 1};
    NewConstraint constraints[] = {{.name = "t_a_check1", .type = 'c', .columns = columns},
                                   {.name = "t_a_fkey1", .type = 'f', .columns = columns}};
    DdlResults results = {.session_user = "r",
                          .index = "i",
                          .version = "1",
                          .constraints = constraints,
                          .constraint_count = 2,
                          .temporary_columns = columns};
    LcrRow values = {.values = &(LcrValue){.name = "a", .text = "1"}, .count = 1};
    ForeignKey key = {.name = "k", .table = {.schema = "s", .table = "u"}};
    lcr_ddl(&lcr)->fill_values = values;
    ddl_pin_results(&lcr, &results, arena);
    ddl_pin_defaults(&lcr, &values, arena);
    ddl_fire_at_origin_only(&lcr, arena);
    foreign_keys_tolerate_absence(&lcr, arena);
    foreign_keys_rewrite(&lcr, &key, 1, arena);
    lcr_ddl(&lcr)->command = "CREATE MATERIALIZED VIEW";
    ddl_leave_unpopulated(&lcr, arena);
}

static void follow(const char *sql, Arena *arena)
{
    TransformStep edits[] = {
        {edits + 1, .kind = TRANSFORM_DELETE, {(const char *[]){"card"}, 1}},
        {edits + 2, .kind = TRANSFORM_RENAME, {(const char *[]){"a"}, 1}, .to.table = "b"},
        {.kind = TRANSFORM_RENAME_SCHEMA, .to.schema = "z"}};
    Lcr lcr = {.op = LCR_DDL,
               .schema = "s",
               .table = "t",
               .as.ddl.command = "ALTER TABLE",
               .as.ddl.sql = sql};
    ddl_prepare(&lcr, true, arena);
    pin_and_strip(lcr, arena);
    type_conversion_is_repeatable(&lcr, &(TypeConversion){.is_known = true}, arena);
    ddl_has_values(&lcr, arena);
    ddl_calls(&lcr, arena);
    if (ddl_rewrite(&(Rule){.steps = edits}, true, &lcr, arena) && lcr.table)
        check_concealed(&lcr, arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena arena = {0};
    const char *text = arena_text(&arena, (const char *)data, size);
    const char *inner = script_in_context(text, size % 2, &arena);
    Script script = script_read(inner ? inner : text, false, &arena);
    for (size_t i = 0; i < script.count && !script.is_unsure; i++) {
        script_pick(&script, COUNT_REPEATING, i + 1, "ALTER TABLE", &arena);
        follow(script.statements[i], &arena);
    }
    ddl_event_read((DdlEventRow){.facts = {.text = text, .length = size}}, &arena);
    arena_free(&arena);
    return 0;
}
