#include "cli/rules/account.h"

#include "apply/intake/sieve.h"
#include "common/pg/quote.h"
#include "common/stream/names_json.h"
#include "rules/transform.h"

static json_t *cite(const Rule *rule, Arena *arena)
{
    if (!rule)
        return json_null();
    return json_pack("{s:s?,s:o?,s:o?,s:b,s:o?}", "name", rule->name, "file",
                     rule->node ? json_string(rule->node->file) : NULL, "line",
                     rule->node ? json_integer((json_int_t)rule->node->line) : NULL, "negative",
                     rule->negative, "label", json_string(rule_label(rule, arena)));
}

/* Never with a value or a key. */
static json_t *steps_of(const Rule *rule, Arena *arena)
{
    json_t *steps = json_array();
    for (const Edit *edit = rule->edits; edit; edit = edit->next) {
        const char *step = EDIT_NAMES[edit->kind];
        for (size_t i = 0; i < edit->columns.count; i++)
            step =
                arena_format(arena, "%s %s", step, quote_name_label(arena, edit->columns.names[i]));
        json_array_append_new(steps, json_string(step));
    }
    return steps;
}

static json_t *describe(const Rule *rule, const Outline *table, Arena *arena)
{
    json_t *ops = json_array();
    for (unsigned bit = OP_INSERT; bit <= OP_TRUNCATE; bit *= 2)
        if (rule->ops & bit)
            json_array_append_new(ops, json_string(rule_op_name(bit)));
    json_t *item = cite(rule, arena);
    json_object_update_new(item,
                           json_pack("{s:o,s:s?,s:s?,s:b}", "ops", ops, "when",
                                     rule->when ? rule->when->text : NULL, "subset",
                                     rule->subset ? rule->subset->text : NULL, "by_source_or_tag",
                                     rule->tags.count || rule->sources.count));
    Lcr lcr = policy_sample(table, NULL, arena);
    Error err;
    if (rule->negative)
        return item;
    if (!transform_apply(rule, &lcr, arena, &err))
        json_object_set_new(item, "problem", json_string(err.message));
    json_object_update_new(
        item, json_pack("{s:o,s:s,s:o?,s:s?,s:b}", "transform", steps_of(rule, arena), "table",
                        quote_table_label(arena, lcr.schema, lcr.table), "columns",
                        table->columns.names ? names_to_json(lcr.columns) : NULL, "enqueue",
                        rule->route.topic ? route_topic(rule->route.topic, route_name(&lcr), arena)
                                          : NULL,
                        "execute", rule->execute));
    return item;
}

json_t *account_of_table(Folio *folio, Stage stage, const Outline *table)
{
    Arena *arena = &folio->arena;
    const char *source = stage == STAGE_CAPTURE ? folio->config.name : NULL;
    Policy policy = policy_for(&folio->files[stage], table, source, arena);
    json_t *rules = json_array();
    for (size_t i = 0; i < policy.count; i++)
        json_array_append_new(rules, describe(policy.rules[i], table, arena));
    return json_pack("{s:s,s:s,s:b,s:o}", "stage", STAGE_NAMES[stage], "table",
                     quote_table_label(arena, table->name.schema, table->name.table), "passes",
                     policy.ops != 0, "rules", rules);
}

/* Without the framing, which the rules do not touch. */
static json_t *content_of(const Lcr *lcr, Arena *arena)
{
    static const char *const framing[] = {"v",   "stream", "epoch", "scn",
                                          "seq", "step",   "last",  NULL};
    json_t *json = json_loads(lcr_text(lcr, arena), 0, NULL);
    for (const char *const *field = framing; *field; field++)
        json_object_del(json, *field);
    return json;
}

bool account_of_lcr(Folio *folio, Stage stage, const Lcr *lcr, json_t *list, Arena *arena,
                    Error *err)
{
    if (stage > STAGE_APPLY || !folio->wanted[stage])
        return stage > STAGE_APPLY || account_of_lcr(folio, stage + 1, lcr, list, arena, err);
    Sieve *sieve = sieve_new(&folio->files[stage]);
    Sifted sifted;
    bool ok = sieve_sift(sieve, lcr, arena, &sifted, err);
    sieve_free(sieve);
    if (!ok)
        return false;
    json_t *results = json_array();
    json_t *routed = json_array();
    for (const Product *product = sifted.executed; product; product = product->next)
        json_array_append_new(results, content_of(&product->lcr, arena));
    for (const Parcel *parcel = sifted.routed; parcel; parcel = parcel->next)
        json_array_append_new(routed,
                              json_pack("{s:s,s:s?,s:o}", "topic", parcel->topic, "key",
                                        parcel->key, "lcr", content_of(&parcel->lcr, arena)));
    json_array_append_new(
        list, json_pack("{s:s,s:o,s:o,s:b,s:o,s:o}", "stage", STAGE_NAMES[stage], "lcr",
                        content_of(lcr, arena), "rule", cite(sifted.rule, arena), "passes",
                        sifted.executed || sifted.routed, "results", results, "routed", routed));
    for (const Product *product = sifted.executed; ok && product; product = product->next)
        ok = account_of_lcr(folio, stage + 1, &product->lcr, list, arena, err);
    return ok;
}
