#include "capture/copy/archive.h"

#include "capture/vetting.h"
#include "rules/omission.h"

bool archive_is_possible(const RuleFile *rules)
{
    const Rule *sets[] = {rules->negative, rules->positive};
    for (size_t i = 0; i < 2; i++)
        for (const Rule *rule = sets[i]; rule; rule = rule->next)
            if (!(rule->ops & OP_INSERT) != !(rule->ops & OP_DELETE))
                return true;
    return false;
}

bool archive_is_kept(const Charter *charter, LcrTable name, const char *source, Arena *arena)
{
    Lcr end = {.op = LCR_COPY_END,
               .source = source,
               .schema = name.schema,
               .table = name.table,
               .root = charter->root};
    Ruling ruling;
    Error ignored;
    if (charter->is_swapped_in || !policy_decide(&charter->policy, &end, arena, &ruling, &ignored))
        return false;
    omission_note(&charter->policy, &end, ruling.products, arena);
    bool keeps = false;
    for (const Product *product = ruling.products; product; product = product->next) {
        /* A first copy needs its table empty. */
        if (!lcr_names_include(charter->past_outputs, dossier_output(&product->lcr, arena)))
            return false;
        keeps |= product->lcr.kept_when || lcr_names_include(product->lcr.omits, "delete");
    }
    return keeps;
}

bool archive_can_send(const Policy *policy, const Lcr *lcr, bool distrusts_text, Arena *arena)
{
    Ruling ruling;
    Error ignored;
    if (!policy_decide(policy, lcr, arena, &ruling, &ignored))
        return false;
    for (const Product *product = ruling.products; product; product = product->next) {
        const Lcr *out = &product->lcr;
        if ((out->op != LCR_INSERT && !out->key.count) || !vetting_check_size(out, 0, &ignored) ||
            (distrusts_text && !vetting_check_text(out, &ignored)))
            return false;
    }
    return true;
}
