#include "cli/rules/folio.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/pg/connect.h"
#include "common/text.h"
#include "rules/policy.h"
#include "rules/transform.h"

#include <stdlib.h>

enum { CONNECT_MS = 5000 };

const char *const STAGE_NAMES[] = {"capture", "apply"};

bool folio_open(Folio *folio, const Invocation *invocation, const char *path, Error *err)
{
    const char *stage = invocation->options[FOLIO_STAGE];
    *folio = (Folio){invocation, *invocation->config};
    halt_init(&folio->halt, invocation->stop);
    Config *config = &folio->config;
    path = path ? path : invocation->options[FOLIO_FILE];
    if (path && !stage)
        stage = STAGE_NAMES[text_same(path, config->capture.rules) ? STAGE_CAPTURE : STAGE_APPLY];
    for (Stage s = STAGE_CAPTURE; s <= STAGE_APPLY; s++)
        folio->wanted[s] = !stage || text_same(stage, STAGE_NAMES[s]);
    if (!folio->wanted[STAGE_CAPTURE] && !folio->wanted[STAGE_APPLY])
        return FAIL(err, ERROR_USAGE, "--stage is capture or apply, not \"%s\"", stage);
    if (path)
        *(folio->wanted[STAGE_CAPTURE] ? &config->capture.rules : &config->apply.rules) = path;
    if (path || config->name)
        return true;
    error_set(err, ERROR_USAGE, "there is no configuration file \"%s\"", config->path);
    return FAIL_HINT(err, "Name one with -c FILE, or a rule file alone with --file FILE.");
}

void folio_close(Folio *folio)
{
    for (Stage s = STAGE_CAPTURE; s <= STAGE_APPLY; s++)
        rule_file_free(&folio->files[s]);
    halt_free(&folio->halt);
    arena_free(&folio->arena);
}

bool folio_load(Folio *folio, Stage stage, Error *err)
{
    Config config = folio->config;
    /* A file for capture's side alone says nothing of the target. */
    if (!config.target &&
        (!config.name || folio->invocation->config->apply.rules != config.apply.rules))
        config.target = "";
    return rule_file_load_for(&folio->files[stage], &config, stage, err);
}

bool folio_ask(Folio *folio, const char *conninfo, const char *role, Pg *pg, Outlines *tables)
{
    Error err;
    if (!conninfo || folio->invocation->options[FOLIO_OFFLINE])
        return false;
    folio->halt.deadline_ms = clock_ms() + CONNECT_MS;
    bool connected =
        pg_connect(pg, &(PgOptions){conninfo, role, "millrace rules", .halt = &folio->halt}, &err);
    folio->halt.deadline_ms = 0;
    if (connected && outline_list(pg, &folio->arena, tables, &err))
        return true;
    log_warning("going on without the %s's tables: %s", role,
                err.kind == ERROR_HALTED ? "it did not answer" : err.message);
    return false;
}

static bool has_table(Outlines list, size_t from, LcrTable name)
{
    for (size_t i = from; i < list.count; i++)
        if (lcr_same_table(list.tables[i].name, name))
            return true;
    return false;
}

Outlines folio_published(Folio *folio, Outlines tables)
{
    Arena *arena = &folio->arena;
    Outlines out = {0};
    size_t capacity = 0;
    for (const Outline *table = tables.tables; table < tables.tables + tables.count; table++) {
        Policy policy = policy_for(&folio->files[STAGE_CAPTURE], table, folio->config.name, arena);
        size_t first = out.count;
        for (size_t i = 0; i < policy.count && !table->partitioned; i++) {
            Lcr lcr = policy_sample(table, folio->config.name, arena);
            Error ignored;
            if (policy.rules[i]->negative ||
                !transform_apply(policy.rules[i], &lcr, arena, &ignored) ||
                has_table(out, first, (LcrTable){lcr.schema, lcr.table}))
                continue;
            out.tables = memory_grow(out.tables, out.count, &capacity, sizeof *out.tables);
            out.tables[out.count++] = (Outline){{lcr.schema, lcr.table},
                                                arena_copy(arena, &lcr.root, sizeof lcr.root),
                                                lcr.root.table != NULL,
                                                lcr.columns,
                                                lcr.key,
                                                .full = table->full};
        }
    }
    Outline *grown = out.tables;
    out.tables = arena_copy(arena, grown, out.count * sizeof *grown);
    free(grown);
    return out;
}
