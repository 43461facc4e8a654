#include "cli/input.h"
#include "cli/page.h"
#include "cli/rules/account.h"
#include "common/log.h"
#include "common/pg/connect.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { TABLE = FOLIO_OWN };

/* A table that the source does not vouch for is taken by its name alone. */
static bool find_tables(Folio *folio, const char *typed, Outlines *found, Error *err)
{
    TablePattern pattern;
    if (!name_parse_pattern(typed, &folio->arena, &pattern, err))
        return false;
    Pg pg = {0};
    Outlines all = {0};
    bool asked = folio_ask(folio, folio->config.source, "source", &pg, &all);
    pg_close(&pg);
    *found = (Outlines){ARENA_NEW(&folio->arena, Outline, all.count + 1), 0};
    for (const Outline *table = all.tables; table < all.tables + all.count; table++)
        if (!table->partitioned &&
            name_matches_any(pattern, table->name, table->ancestors, table->ancestor_count))
            found->tables[found->count++] = *table;
    if (found->count)
        return true;
    pattern.schema = pattern.schema ? pattern.schema : "public";
    if (!name_is_exact(pattern))
        return FAIL(err, ERROR_USAGE,
                    asked ? "no table on the source matches %s"
                          : "only the source can say what %s matches",
                    typed);
    if (asked)
        log_warning("the source has no table %s", name_label(pattern, &folio->arena));
    found->tables[found->count++] = (Outline){{pattern.schema, pattern.table}};
    return true;
}

static bool explain_table(Folio *folio, const char *typed, json_t *accounts, Error *err)
{
    Outlines tables;
    if (!find_tables(folio, typed, &tables, err))
        return false;
    for (Outline *table = tables.tables; table < tables.tables + tables.count; table++) {
        Outlines onward = {table, 1};
        if (folio->wanted[STAGE_CAPTURE]) {
            json_array_append_new(accounts, account_of_table(folio, STAGE_CAPTURE, table));
            onward = folio_published(folio, onward);
        }
        for (size_t i = 0; i < onward.count && folio->wanted[STAGE_APPLY]; i++) {
            if (!table->columns.names)
                onward.tables[i].columns = (LcrNames){0};
            json_array_append_new(accounts,
                                  account_of_table(folio, STAGE_APPLY, &onward.tables[i]));
        }
    }
    return true;
}

static bool explain_lcrs(Folio *folio, json_t *accounts, Error *err)
{
    if (isatty(STDIN_FILENO)) {
        error_set(err, ERROR_USAGE, "there is nothing to explain");
        return FAIL_HINT(err, "Name a table, or put an LCR on standard input.");
    }
    Input input = {0};
    bool ok = input_read(&input, NULL, &folio->halt, err);
    Record record;
    Enqueued enqueued;
    while (ok && (ok = input_next(&input, &folio->arena, &record, &enqueued, err)) && record.data) {
        for (Lcr *lcr = enqueued.lcrs; ok && lcr < enqueued.lcrs + enqueued.count; lcr++) {
            lcr->source = lcr->source ? lcr->source : folio->config.name;
            ok = lcr->op == LCR_HEARTBEAT ||
                 account_of_lcr(folio, STAGE_CAPTURE, lcr, accounts, err);
        }
    }
    input_free(&input);
    return ok && (json_array_size(accounts) ||
                  FAIL(err, ERROR_USAGE,
                       "standard input has no LCR to explain; give one, or name a table"));
}

static bool explain(Folio *folio, json_t *accounts, Error *err)
{
    const Invocation *invocation = folio->invocation;
    for (Stage stage = STAGE_CAPTURE; stage <= STAGE_APPLY; stage++)
        if (folio->wanted[stage] && !folio_load(folio, stage, err))
            return false;
    /* A stage without rules has nothing to add to the other's account. */
    for (Stage stage = STAGE_CAPTURE; stage <= STAGE_APPLY; stage++)
        folio->wanted[stage] &= folio->files[stage].path || !folio->wanted[STAGE_APPLY - stage];
    if (invocation->options[TABLE] &&
        !explain_table(folio, invocation->options[TABLE], accounts, err))
        return false;
    for (const char *const *operand = invocation->operands; *operand; operand++)
        if (!explain_table(folio, *operand, accounts, err))
            return false;
    return json_array_size(accounts) || explain_lcrs(folio, accounts, err);
}

static Status run(const Invocation *invocation, Error *err)
{
    Folio folio;
    json_t *accounts = json_array();
    bool ok = folio_open(&folio, invocation, NULL, err) && explain(&folio, accounts, err);
    if (ok && invocation->options[FOLIO_JSON]) {
        char *text = json_dumps(accounts, JSON_COMPACT);
        page_json(text);
        putchar('\n');
        free(text);
    }
    for (size_t i = 0; ok && !invocation->options[FOLIO_JSON] && i < json_array_size(accounts); i++)
        account_print(json_array_get(accounts, i), &folio.arena);
    json_decref(accounts);
    folio_close(&folio);
    return ok ? STATUS_OK : command_failed(err);
}

const Command COMMAND_RULES_EXPLAIN = {
    .name = "rules explain",
    .operands = "[TABLE...]",
    .summary = "say which rule decides a table or an LCR, and how",
    .description =
        "Follows a source table, or each LCR on standard input, through the capture rules\n"
        "and then the apply rules. An LCR needs only its op, table and rows. One from the\n"
        "topic has passed capture already, so add --stage apply.",
    .example =
        "echo '{\"op\":\"insert\",\"table\":\"item\",\"new\":{\"id\":1}}' | millrace rules explain",
    .needs = NEEDS_NO_FILE,
    .options = {FOLIO_OPTIONS, [TABLE] = {"table", 0, "TABLE", "the same as naming it"}},
    .run = run,
};
