#include "capture/ddl/ddl_pin.h"

#include "capture/ddl/ddl_normalize.h"
#include "common/pg/quote.h"
#include "common/text.h"
#include "rules/sql/tokens.h"

/* Each pin_ function returns whether it has replaced a token. */

/* Outside parentheses, a GRANT or a policy has no expressions. Elsewhere the same words may be
 * values, as in DEFAULT current_user. */
static bool pin_roles(SqlTokens tokens, const char *user, const char *session_user, Arena *arena)
{
    bool is_changed = false;
    bool takes_roles = tokens_is(tokens, 0, "grant revoke") ||
                       (tokens_is(tokens, 0, "create alter") && tokens_is(tokens, 1, "policy"));
    bool has_elements = tokens_is(tokens, 0, "create") && tokens_is(tokens, 1, "schema");
    for (size_t at = 2; at < tokens.count; at++) {
        if (tokens.words[at].depth)
            continue;
        if (has_elements && tokens_is(tokens, at, "grant create"))
            takes_roles = tokens_is(tokens, at, "grant");
        /* It can only name the current role, which is another on the target. */
        if (takes_roles && tokens_is(tokens, at, "granted") && tokens_is(tokens, at + 1, "by") &&
            at + 2 < tokens.count) {
            tokens_replace(tokens, (TokenSpan){.start = at, .end = at + 3}, "");
            is_changed = true;
            at += 2;
            continue;
        }
        const char *role = tokens_is(tokens, at, "current_user current_role") ? user
                           : tokens_is(tokens, at, "session_user")            ? session_user
                                                                              : NULL;
        bool is_owner = tokens_is(tokens, at - 1, "authorization") ||
                        (tokens_is(tokens, at - 1, "to") && tokens_is(tokens, at - 2, "owner"));
        if (role && (takes_roles || is_owner)) {
            tokens.words[at].replacement = quote_name(arena, role);
            is_changed = true;
        }
    }
    return is_changed;
}

static bool pin_index_name(SqlTokens tokens, const char *name, Arena *arena)
{
    size_t at = tokens_kind(tokens);
    at += tokens_is(tokens, at + 1, "concurrently");
    if (!name || !tokens_is(tokens, at + 1, "on"))
        return false;
    tokens_append(tokens, at, quote_name(arena, name), arena);
    return true;
}

/* ALTER EXTENSION name UPDATE goes to the newest version that the server has. */
static bool pin_version(SqlTokens tokens, const char *version, Arena *arena)
{
    if (!version || tokens.count != 4 || !tokens_is(tokens, 3, "update"))
        return false;
    tokens_append(tokens, 3, arena_format(arena, "TO %s", lexeme_literal(version, arena)), arena);
    return true;
}

/* Returns the index of the name of the column that an item defines, or else the item's end. */
static size_t defined_column(SqlTokens tokens, TokenSpan item)
{
    size_t at = item.start;
    if (tokens_is(tokens, 0, "alter") && !tokens_is(tokens, at++, "add"))
        return item.end;
    if (tokens_is(tokens, at, "constraint primary unique check foreign like not") ||
        (tokens_is(tokens, at, "exclude") && tokens_is(tokens, at + 1, "using (")))
        return item.end;
    TokenSpan name = tokens_name_at(tokens, at + tokens_is(tokens, at, "column"));
    return name.end > name.start && name.start < item.end ? name.start : item.end;
}

static bool pin_temporary_types(SqlTokens tokens, LcrNames columns)
{
    bool is_changed = false;
    TokenSpan list = tokens_table_items(tokens);
    for (TokenSpan item = tokens_item_at(tokens, list, list.start); item.start < list.end;
         item = tokens_item_at(tokens, list, item.end + 1)) {
        size_t at = defined_column(tokens, item);
        if (at == item.end || !lcr_names_include(columns, tokens.words[at].name))
            continue;
        tokens_replace(tokens, tokens_name_at(tokens, at + 1), "text");
        is_changed = true;
    }
    return is_changed;
}

/* A constraint in the statement's text. */
typedef struct {
    size_t start;
    char type;          /* 0 if there is none. */
    const char *column; /* Of a column constraint other than a CHECK. */
    TokenSpan list;     /* Else its columns or its expression. */
} Clause;

static Clause clause_at(SqlTokens tokens, TokenSpan item, size_t at)
{
    size_t column = defined_column(tokens, item);
    bool is_of_column = column < item.end;
    if (tokens.words[at].depth != tokens.words[item.start].depth ||
        (is_of_column ? at <= column : at != item.start + tokens_is(tokens, 0, "alter")) ||
        tokens_is(tokens, at - 2, "constraint"))
        return (Clause){0};
    Clause clause = {.start = at};
    if (tokens_is(tokens, at, "primary unique check"))
        clause.type = tokens.words[at].name[0];
    else if (tokens_is(tokens, at, is_of_column ? "references" : "foreign"))
        clause.type = 'f';
    else if (!is_of_column && tokens_is(tokens, at, "exclude"))
        clause.type = 'x';
    if (is_of_column && clause.type != 'c') {
        clause.column = tokens.words[column].name;
        return clause;
    }
    while (at < item.end && !tokens_is(tokens, at, "("))
        at++;
    if (at == item.end)
        return (Clause){0}; /* USING INDEX, which gives the constraint its name. */
    clause.list = (TokenSpan){.start = at + 1, .end = tokens_close(tokens, at)};
    return clause;
}

static bool clause_names(SqlTokens tokens, Clause clause, const char *column)
{
    for (size_t i = clause.list.start; i < clause.list.end; i++)
        if (text_same(tokens.words[i].name, column))
            return true;
    return text_same(clause.column, column);
}

/* Whether the clause names all of the constraint's columns, and none that only another has. */
static bool clause_fits(SqlTokens tokens, Clause clause, const NewConstraint *constraint,
                        const DdlResults *results)
{
    for (size_t i = 0; i < results->constraint_count; i++) {
        LcrNames columns = results->constraints[i].columns;
        for (size_t k = 0; k < columns.count; k++)
            if (clause_names(tokens, clause, columns.names[k]) !=
                lcr_names_include(constraint->columns, columns.names[k]))
                return false;
    }
    return clause.type == constraint->type;
}

static bool is_named_in_text(SqlTokens tokens, const char *constraint)
{
    for (size_t at = 1; at < tokens.count; at++)
        if (tokens_is(tokens, at - 1, "constraint") &&
            text_same(tokens.words[at].name, constraint) && !tokens_is(tokens, at - 2, "drop"))
            return true;
    return false;
}

/* Constraints of one type on the same columns are created in the order of the text, and this
 * statement's are the newest. So both lists are taken from their ends. LIKE adds constraints that
 * the text lacks. */
static bool pin_constraint_names(SqlTokens tokens, const DdlResults *results, Arena *arena)
{
    Clause *clauses = ARENA_NEW(arena, Clause, results->constraint_count ? tokens.count : 0);
    size_t count = 0;
    TokenSpan list = tokens_table_items(tokens);
    for (TokenSpan item = tokens_item_at(tokens, list, list.start);
         results->constraint_count && item.start < list.end;
         item = tokens_item_at(tokens, list, item.end + 1)) {
        if (tokens_is(tokens, item.start, "like"))
            return false;
        if (tokens_is(tokens, 0, "alter") && !tokens_is(tokens, item.start, "add"))
            continue;
        for (size_t at = item.start; at < item.end; at++) {
            clauses[count] = clause_at(tokens, item, at);
            count += clauses[count].type != 0;
        }
    }
    bool is_changed = false;
    for (size_t i = results->constraint_count; i-- > 0;) {
        const NewConstraint *constraint = &results->constraints[i];
        for (size_t k = is_named_in_text(tokens, constraint->name) ? 0 : count; k-- > 0;) {
            if (!clause_fits(tokens, clauses[k], constraint, results))
                continue;
            tokens_append(tokens, clauses[k].start - 1,
                          arena_format(arena, "CONSTRAINT %s", quote_name(arena, constraint->name)),
                          arena);
            clauses[k].type = 0;
            is_changed = true;
            break;
        }
    }
    return is_changed;
}

void ddl_pin_results(Lcr *lcr, const DdlResults *results, Arena *arena)
{
    LcrDdl *ddl = lcr_ddl(lcr);
    SqlTokens tokens = tokens_of(lcr, arena);
    bool is_changed = pin_roles(tokens, ddl->user, results->session_user, arena);
    is_changed |= pin_index_name(tokens, results->index, arena);
    is_changed |= pin_version(tokens, results->version, arena);
    is_changed |= pin_temporary_types(tokens, results->temporary_columns);
    is_changed |= pin_constraint_names(tokens, results, arena);
    if (is_changed)
        ddl->sql = tokens_text(tokens, arena);
}

/* Returns the expression after DEFAULT in a column's definition. It is empty if there is none. */
static TokenSpan find_default(SqlTokens tokens, size_t column, size_t end)
{
    size_t at = column;
    do
        at = tokens_find(tokens, at + 1, "default");
    while (at < end && tokens_is(tokens, at - 1, "set storage compression by"));
    if (at + 1 >= end)
        return (TokenSpan){0};
    TokenSpan expression = {.start = at + 1};
    size_t open_cases = tokens_is(tokens, at + 1, "case");
    for (at += 2; at < end; at++) {
        if (tokens.words[at].depth)
            continue;
        bool follows_operator =
            tokens_is(tokens, at - 1, "is from") ||
            (tokens.words[at - 1].lexeme.kind == LEXEME_SIGN && !tokens_is(tokens, at - 1, ") ]"));
        if (tokens_is(tokens, at, "case"))
            open_cases++;
        else if (open_cases)
            open_cases -= tokens_is(tokens, at, "end");
        else if (!follows_operator &&
                 tokens_is(tokens, at,
                           "constraint not null check unique primary references collate"))
            break;
    }
    expression.end = at;
    return expression;
}

/* A literal or a truth value, perhaps with a sign or a cast. */
static bool is_constant(SqlTokens tokens, TokenSpan expression, Arena *arena)
{
    for (size_t at = expression.start; at < expression.end && !tokens_is(tokens, at, "::"); at++)
        if (tokens.words[at].lexeme.kind == LEXEME_LITERAL
                ? ddl_may_read_clock(&tokens.words[at], arena)
                : !tokens_is(tokens, at, "- . true false null"))
            return false;
    return true;
}

void ddl_pin_defaults(Lcr *lcr, const LcrRow *defaults, Arena *arena)
{
    LcrDdl *ddl = lcr_ddl(lcr);
    if (!defaults->count || ddl->problem || lcr_has_backslashes(lcr))
        return;
    SqlTokens tokens = tokens_of(lcr, arena);
    TokenSpan list = tokens_table_items(tokens);
    const char *actions = "";
    for (TokenSpan item = tokens_item_at(tokens, list, list.start); item.start < list.end;
         item = tokens_item_at(tokens, list, item.end + 1)) {
        size_t at = defined_column(tokens, item);
        if (at == item.end)
            continue;
        const char *column = tokens.words[at].name;
        const LcrValue *value = lcr_find(&ddl->fill_values, column);
        const LcrValue *result = lcr_find(defaults, column);
        TokenSpan expression = find_default(tokens, at, item.end);
        if (!value || !value->text || !result || !result->text ||
            is_constant(tokens, expression, arena))
            continue;
        tokens_replace(tokens, expression, lexeme_literal(value->text, arena));
        actions = arena_format(arena, "%s, ALTER COLUMN %s SET DEFAULT %s", actions,
                               quote_name(arena, column), result->text);
    }
    if (*actions)
        ddl->sql = arena_format(arena, "%s%s", tokens_text(tokens, arena), actions);
}
