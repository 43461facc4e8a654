#include "admin/schema_diff/matching.h"

#include "admin/schema_diff/selection.h"
#include "common/text.h"

typedef struct {
    const MatchOptions *options;
    const Renaming *renaming;
    SchemaFindings *findings;
    Arena *arena;
    Map actual; /* The target's entries, by key_of(). */
} Matcher;

static uint64_t key_of(const CatalogEntry *actual_parent, const CatalogEntry *entry,
                       const char *identity)
{
    uint64_t seed = hash_string(entry->kind, (uintptr_t)actual_parent);
    return entry_is(entry, "column") ? hash_string(entry->new_name.table, seed)
                                     : renaming_hash_tokens(identity, seed);
}

uint64_t matching_state(const CatalogEntry *actual)
{
    return hash_string(actual->value, 0) | 1;
}

static uint64_t copied_state(const Matcher *matcher, const CatalogEntry *actual)
{
    const Map *copied = matcher->options->copied;
    return copied ? map_get(copied, hash_string(renaming_title(NULL, actual, matcher->arena), 0))
                        .number
                  : 0;
}

static SchemaDifference *report(Matcher *matcher, SchemaDifferences *list, SchemaState state,
                                const CatalogEntry *expected, const CatalogEntry *actual)
{
    const Renaming *renaming = expected ? matcher->renaming : NULL;
    SchemaDifference fields = {
        .state = state,
        .title = renaming_title(renaming, expected ? expected : actual, matcher->arena),
        .expected = expected,
        .actual = actual,
        .expected_value = expected ? renaming_apply(renaming, expected, expected->value) : NULL};
    return differences_add(list, &fields, matcher->arena);
}

static bool is_same_text(const Matcher *matcher, const CatalogEntry *expected, const char *text,
                         const char *actual)
{
    const char *renamed = renaming_apply(matcher->renaming, expected, text);
    if (renamed == text || !actual)
        return text_same(text, actual);
    return renaming_hash_tokens(renamed, 0) == renaming_hash_tokens(actual, 0);
}

static bool compare_values(const Matcher *matcher, const CatalogEntry *expected,
                           const CatalogEntry *actual, bool *is_same, Error *err)
{
    bool has_same_shape = is_same_text(matcher, expected, expected->shape, actual->shape);
    *is_same = !expected->value ||
               (has_same_shape && is_same_text(matcher, expected, expected->value, actual->value));
    if (*is_same || !has_same_shape || !expected->probe || !actual->probe)
        return true;
    return matcher->options->probes_agree(
        matcher->options->context, renaming_apply(matcher->renaming, expected, expected->probe),
        actual, is_same, err);
}

/* What is expected chooses first, since a rule may give it the name of something that is not. */
static void pair_by_name(Matcher *matcher, CatalogEntry *expected_parent,
                         const CatalogEntry *actual_parent)
{
    for (int pass = 0; pass < 2; pass++) {
        for (CatalogEntry *entry = expected_parent->children; entry; entry = entry->next) {
            if (entry->is_expected != (pass == 0))
                continue;
            const char *identity = renaming_apply(matcher->renaming, entry, entry->identity);
            CatalogEntry *actual =
                map_get(&matcher->actual, key_of(actual_parent, entry, identity)).pointer;
            if (!actual || (actual->match && !entry->is_expected))
                continue;
            entry->match = actual;
            actual->match = entry;
        }
    }
}

/* Looks for an index or a constraint that has another name, and is otherwise the same. */
static bool pair_by_definition(Matcher *matcher, CatalogEntry *expected,
                               const CatalogEntry *actual_parent, Error *err)
{
    for (CatalogEntry *actual = actual_parent->children; actual; actual = actual->next) {
        bool is_same = false;
        if (!actual->match && entry_is(actual, expected->kind) &&
            !compare_values(matcher, expected, actual, &is_same, err))
            return false;
        if (is_same) {
            expected->match = actual;
            actual->match = expected;
            break;
        }
    }
    return true;
}

/* An inherited entry is compared in its parent table, and a view's columns are in its shape. */
static bool is_compared_elsewhere(const CatalogEntry *entry)
{
    return entry->is_inherited || (entry_is(entry, "column") && !entry->create && !entry->alter);
}

static void note_extra(Matcher *matcher, const CatalogEntry *actual, bool is_lenient)
{
    const MatchOptions *options = matcher->options;
    SchemaFindings *findings = matcher->findings;
    if (is_compared_elsewhere(actual) || actual->is_tuning || entry_is(actual, "role") ||
        selection_is_own_role(actual->role) ||
        (actual->role && lcr_names_include(options->apply_roles, actual->role)) ||
        (options->only_chosen && !actual->parent->parent))
        return;
    /* A masked column may have another default, but no other readers. */
    bool is_strict = entry_is_property(actual) && !actual->only_if_expected &&
                     (!is_lenient || (actual->privilege && entry_is(actual->parent, "column")));
    if (is_strict || copied_state(matcher, actual) == matching_state(actual))
        report(matcher, &findings->differences, SCHEMA_EXTRA, NULL, actual);
    else if (!entry_is_property(actual) || actual->is_listed || entry_is(actual, "setting"))
        report(matcher, &findings->tolerated, SCHEMA_EXTRA, NULL, actual);
}

static void note_left_out(Matcher *matcher, const CatalogEntry *entry)
{
    const CatalogEntry *needed = entry->lacks;
    if (!needed || entry->match || entry->is_inherited || !entry_root(entry)->is_selected)
        return;
    const CatalogEntry *root = entry_root(needed);
    const char *why = "the rules leave out";
    if (root->is_left_out || root->is_split)
        needed = root;
    if (needed->lacks)
        why = "is left out too";
    else if (!needed->is_left_out)
        why = needed->is_split ? "the rules send to several tables" : "the rules mask";
    report(matcher, &matcher->findings->tolerated, SCHEMA_LEFT_OUT, entry, NULL)->hint =
        arena_format(matcher->arena, "It needs %s, which %s.",
                     renaming_title(NULL, needed, matcher->arena), why);
}

/* Whether the children of that kind which both sides have are in the same order. */
static bool is_in_order(const CatalogEntry *expected, const char *kind)
{
    const CatalogEntry *actual = expected->match->children;
    for (const CatalogEntry *child = expected->children; child; child = child->next) {
        if (!entry_is(child, kind) || !child->match || !child->address.oid != !child->label)
            continue;
        while (actual && actual != child->match)
            actual = actual->next;
        if (!actual)
            return false;
    }
    return true;
}

/* The order of an enum's labels decides comparisons, and that of a type's attributes how its values
 * are read. A table's columns are matched by name, and no statement could reorder them. */
static void compare_order(Matcher *matcher, const CatalogEntry *expected)
{
    bool is_type = entry_is(expected, "type");
    if (!is_type && (!entry_is(expected, "table") || entry_child(expected, "partition bound")))
        return;
    if (is_in_order(expected, "label") && is_in_order(expected, "column"))
        return;
    SchemaFindings *findings = matcher->findings;
    SchemaDifference *difference =
        report(matcher, is_type ? &findings->differences : &findings->tolerated, SCHEMA_MISORDERED,
               expected, expected->match);
    difference->hint = is_type
                           ? "Create the type anew on the target, with what uses it."
                           : "That matters to SELECT *, and to an INSERT without a column list.";
}

static bool compare_children(Matcher *matcher, CatalogEntry *expected, const CatalogEntry *actual,
                             Error *err);

/* A range's value ends with its START. */
static bool is_own_range(const CatalogEntry *expected, const CatalogEntry *actual)
{
    return entry_is(expected, "range") &&
           !text_same(strrchr(expected->value, ' '), strrchr(actual->value, ' '));
}

static bool compare_pair(Matcher *matcher, CatalogEntry *expected, Error *err)
{
    SchemaFindings *findings = matcher->findings;
    const CatalogEntry *actual = expected->match;
    bool is_same;
    if (!compare_values(matcher, expected, actual, &is_same, err))
        return false;
    if (expected->interim_value && text_same(expected->interim_value, actual->value))
        report(matcher, &findings->at_cutover, SCHEMA_DIFFERENT, expected, actual)->sql =
            renaming_apply(matcher->renaming, expected, expected->alter);
    else if (matcher->options->is_shared && is_own_range(expected, actual))
        report(matcher, &findings->tolerated, SCHEMA_DIFFERENT, expected, actual)->hint =
            "It starts elsewhere, so it counts as a range of the target's own.";
    else if (is_same ? expected->interim_value && matcher->options->wants_interim_states
                     : !is_compared_elsewhere(expected))
        report(matcher, &findings->differences, SCHEMA_DIFFERENT, expected, actual);
    if (!compare_children(matcher, expected, actual, err))
        return false;
    compare_order(matcher, expected);
    if (expected->is_misplaced)
        report(matcher, &findings->differences, SCHEMA_MISPLACED, expected, actual);
    return true;
}

static bool compare_expected(Matcher *matcher, CatalogEntry *expected,
                             const CatalogEntry *actual_parent, Error *err)
{
    SchemaDifferences *differences = &matcher->findings->differences;
    if (expected->match)
        return compare_pair(matcher, expected, err);
    if (expected->is_tuning && copied_state(matcher, entry_root(actual_parent)) != MATCHING_CLAIMED)
        return true;
    if (expected->rename && !pair_by_definition(matcher, expected, actual_parent, err))
        return false;
    if (is_compared_elsewhere(expected) || (expected->match && expected->parent->ignores_names))
        return true;
    report(matcher, differences, expected->match ? SCHEMA_MISNAMED : SCHEMA_MISSING, expected,
           expected->match);
    return !expected->match || compare_children(matcher, expected, expected->match, err);
}

static bool compare_children(Matcher *matcher, CatalogEntry *expected, const CatalogEntry *actual,
                             Error *err)
{
    pair_by_name(matcher, expected, actual);
    for (CatalogEntry *child = expected->children; child; child = child->next) {
        if (!child->is_expected)
            note_left_out(matcher, child);
        else if (!compare_expected(matcher, child, actual, err))
            return false;
    }
    for (const CatalogEntry *child = actual->children; child; child = child->next)
        if (!child->match)
            note_extra(matcher, child, expected->is_lenient);
    return true;
}

bool matching_compare(const MatchOptions *options, const Renaming *renaming, Catalog *source,
                      Catalog *target, SchemaFindings *findings, Error *err)
{
    Matcher matcher = {
        .options = options, .renaming = renaming, .findings = findings, .arena = source->arena};
    const CatalogEntry *top = &target->top;
    for (CatalogEntry *entry = top->children; entry; entry = entry_walk(top, entry))
        map_put(&matcher.actual, key_of(entry->parent, entry, entry->identity))->pointer = entry;
    bool ok = compare_children(&matcher, &source->top, top, err);
    map_free(&matcher.actual);
    return ok;
}
