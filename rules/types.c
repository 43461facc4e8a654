#include "rules/types.h"

#include "common/text.h"
#include "rules/sql/tailor.h"
#include "rules/transform.h"

/* What the rules make of DDL on that table, or NULL. */
static const Product *try_table(const RuleFile *file, const Outline *table, const Lcr *lcr,
                                Arena *arena)
{
    Lcr probe = {.op = LCR_DDL,
                 .source = lcr->source,
                 .origin = lcr->origin,
                 .tag = lcr->tag,
                 .schema = table->name.schema,
                 .table = table->name.table,
                 .root = table->ancestor_count ? table->ancestors[0] : (LcrTable){0},
                 .command = lcr->command,
                 .sql = ""};
    Policy rows = policy_for(file, table, lcr->source, arena);
    return policy_decide_ddl(file, table, &rows, &probe, arena).products;
}

static LcrNames follow_schema(const Rule *rule, const char *schema, LcrNames texts, Arena *arena)
{
    LcrNames followed = {ARENA_NEW(arena, const char *, texts.count), texts.count};
    for (size_t i = 0; i < texts.count; i++) {
        Lcr part = {
            .op = LCR_DDL, .schema = schema, .command = "CREATE TYPE", .sql = texts.names[i]};
        tailor_ddl(rule, false, &part, arena);
        followed.names[i] = part.sql;
    }
    return followed;
}

static void follow_users(const RuleFile *file, const Lcr *lcr, Outlines users, Arena *arena,
                         Ruling *ruling)
{
    LcrTable *names = ARENA_NEW(arena, LcrTable, users.count);
    LcrTable *roots = ARENA_NEW(arena, LcrTable, users.count);
    size_t count = 0;
    const Rule *first = NULL;
    const Rule *neighbour = NULL; /* Only a table in the type's schema says where that has gone. */
    for (const Outline *user = users.tables; user < users.tables + users.count; user++) {
        const Product *passed = try_table(file, user, lcr, arena);
        if (!passed)
            continue;
        names[count] = (LcrTable){passed->lcr.schema, passed->lcr.table};
        roots[count++] = passed->lcr.root;
        first = first ? first : passed->rule;
        if (!neighbour && text_same(user->name.schema, lcr->schema))
            neighbour = passed->rule;
    }
    if (!ruling->products && count) {
        Product product = {NULL, neighbour ? neighbour : first, true, *lcr};
        if (neighbour && neighbour->edits)
            tailor_ddl(neighbour, false, &product.lcr, arena);
        *ruling = (Ruling){product.rule, arena_copy(arena, &product, sizeof product)};
    }
    for (Product *product = ruling->products; product; product = product->next) {
        product->lcr.used_by = names;
        product->lcr.used_by_roots = roots;
        product->lcr.used_by_count = count;
    }
}

Ruling types_decide_ddl_for(const RuleFile *file, const Outline *subject, const Policy *rows,
                            const Lcr *lcr, Outlines users, Arena *arena)
{
    Ruling ruling = policy_decide_ddl(file, subject, rows, lcr, arena);
    if (users.count)
        follow_users(file, lcr, users, arena, &ruling);
    for (Product *p = ruling.products; p && lcr->types.count; p = p->next) {
        if (text_same(p->lcr.schema, lcr->schema))
            continue;
        p->lcr.types = follow_schema(p->rule, lcr->schema, lcr->types, arena);
        p->lcr.definitions = follow_schema(p->rule, lcr->schema, lcr->definitions, arena);
    }
    return ruling;
}

Ruling types_decide_ddl(const RuleFile *file, const Outline *subject, const Policy *rows,
                        const Lcr *lcr, Arena *arena)
{
    Outlines users = {ARENA_NEW(arena, Outline, lcr->used_by_count), lcr->used_by_count};
    for (size_t i = 0; i < users.count; i++) {
        LcrTable *root = lcr->used_by_roots ? &lcr->used_by_roots[i] : NULL;
        users.tables[i] = (Outline){lcr->used_by[i], root, root && root->table};
    }
    return types_decide_ddl_for(file, subject, rows, lcr, users, arena);
}

bool types_label_matters(const Policy *policy, const char *column)
{
    for (size_t i = 0; i < policy->count; i++) {
        const Rule *rule = policy->rules[i];
        for (size_t k = 0; rule->subset && k < rule->subset->column_count; k++)
            if (text_same(rule->subset->columns[k].name, column))
                return true;
        const char *name = column;
        for (const Edit *edit = rule->edits; edit && name; edit = edit->next) {
            if (edit->kind == EDIT_MASK && edit->key && lcr_names_include(edit->columns, name))
                return true;
            name = edit_outcome(edit, name);
        }
    }
    return false;
}
