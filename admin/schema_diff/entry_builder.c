#include "admin/schema_diff/entry_builder.h"

#include "common/text.h"

#include <ctype.h>

enum { PG_AUTHID = 1260, DEEPEST_PART = 8 };

/* A dependency whose ends may not have been added yet. */
struct PendingLink {
    PendingLink *next;
    CatalogEntry *entry; /* Or NULL, and then `from` says which. */
    ObjectAddress from;
    ObjectAddress to;
    bool is_owner_column;
};

EntryBuilder entry_builder_new(Catalog *catalog, Arena *arena)
{
    *catalog = (Catalog){.arena = arena};
    return (EntryBuilder){.catalog = catalog};
}

static const char *text_in(const json_t *object, const char *field, Arena *arena)
{
    const char *text = json_string_value(json_object_get(object, field));
    return text ? arena_string(arena, text) : NULL;
}

static bool flag_in(const json_t *object, const char *field)
{
    return json_is_true(json_object_get(object, field));
}

static ObjectAddress address_of(const json_t *array)
{
    return (ObjectAddress){.class = (uint32_t)json_integer_value(json_array_get(array, 0)),
                           .oid = (uint32_t)json_integer_value(json_array_get(array, 1)),
                           .column = (uint32_t)json_integer_value(json_array_get(array, 2))};
}

static void add_pending(EntryBuilder *builder, PendingLink link)
{
    link.next = builder->pending;
    builder->pending = arena_copy(builder->catalog->arena, &link, sizeof link);
}

static void need_role(EntryBuilder *builder, CatalogEntry *entry, int64_t oid)
{
    add_pending(builder,
                (PendingLink){.entry = entry, .to = {.class = PG_AUTHID, .oid = (uint32_t)oid}});
}

static void read_needs(EntryBuilder *builder, CatalogEntry *entry, const json_t *json)
{
    const json_t *roles = json_object_get(json, "roles");
    const json_t *needs = json_object_get(json, "needs");
    const json_t *column = json_object_get(json, "column");
    for (size_t i = 0; i < json_array_size(roles); i++)
        need_role(builder, entry, json_integer_value(json_array_get(roles, i)));
    for (size_t i = 0; i < json_array_size(needs); i++)
        add_pending(builder,
                    (PendingLink){.entry = entry, .to = address_of(json_array_get(needs, i))});
    if (json_is_array(column))
        add_pending(
            builder,
            (PendingLink){.entry = entry, .to = address_of(column), .is_owner_column = true});
}

static CatalogEntry *add_entry(EntryBuilder *builder, CatalogEntry *parent, const json_t *json,
                               ObjectAddress address)
{
    Arena *arena = builder->catalog->arena;
    CatalogEntry fields = {
        .address = address,
        .kind = text_in(json, "kind", arena),
        .label = text_in(json, "label", arena),
        .title = text_in(json, "title", arena),
        .identity = text_in(json, "identity", arena),
        .name = {.schema = text_in(json, "schema", arena), .table = text_in(json, "name", arena)},
        .role = text_in(json, "role", arena),
        .hint = text_in(json, "hint", arena),
        .value = text_in(json, "value", arena),
        .shape = text_in(json, "shape", arena),
        .probe = text_in(json, "probe", arena),
        .create = text_in(json, "create", arena),
        .create_end = text_in(json, "create_end", arena),
        .definition = text_in(json, "definition", arena),
        .alter = text_in(json, "alter", arena),
        .drop = text_in(json, "drop", arena),
        .rename = text_in(json, "rename", arena),
        .sql_name = text_in(json, "sql_name", arena),
        .interim_value = text_in(json, "interim_value", arena),
        .interim_alter = text_in(json, "interim_alter", arena),
        .phase = (FixPhase)json_integer_value(json_object_get(json, "phase")),
        .only_if_expected = flag_in(json, "only_if_expected"),
        .is_listed = flag_in(json, "is_listed"),
        .is_optional = flag_in(json, "is_optional"),
        .is_inherited = flag_in(json, "is_inherited"),
        .is_tuning = flag_in(json, "is_tuning"),
        .is_manual = flag_in(json, "is_manual"),
        .holds_data = flag_in(json, "holds_data"),
        .is_key = flag_in(json, "is_key"),
        .restricts_other_rows = flag_in(json, "restricts_other_rows"),
        .is_unlogged = flag_in(json, "is_unlogged"),
        .is_populated = flag_in(json, "is_populated"),
    };
    fields.new_name = fields.name;
    if (!fields.identity)
        fields.identity = fields.label ? fields.label : "";
    /* Most probes are a query of the entry's expressions, which a view turns back into text. */
    const char *query = json_string_value(json_object_get(json, "query"));
    if (query)
        fields.probe = arena_format(arena,
                                    "CREATE TEMP VIEW millrace_probe AS %s; "
                                    "SELECT pg_get_viewdef('pg_temp.millrace_probe')",
                                    query);
    CatalogEntry *entry = entry_add(parent, &fields, arena);
    if (address.oid)
        map_put(&builder->catalog->by_address, object_address_hash(address))->pointer = entry;
    read_needs(builder, entry, json);
    return entry;
}

/* Only the role that has granted a privilege can revoke it. A superuser acts as the owner. */
static const char *as_each_grantor(const char *revoke, const json_t *grantors, Arena *arena)
{
    const char *all = NULL;
    for (size_t i = 0; i < json_array_size(grantors); i++) {
        const char *grantor = json_string_value(json_array_get(grantors, i));
        const char *one =
            *grantor ? arena_format(arena, "SET ROLE %s; %s; RESET ROLE", grantor, revoke) : revoke;
        all = all ? arena_format(arena, "%s; %s", all, one) : one;
    }
    return all;
}

static const char *privilege_title(const ObjectRow *row, const json_t *item, Arena *arena)
{
    const char *default_for = text_in(row->entry, "default_for", arena);
    const char *title = arena_format(
        arena, "%s%sprivilege %s%s of %s", flag_in(item, "is_held") ? "" : "revocation of ",
        default_for ? "default " : "", text_in(item, "privilege", arena),
        flag_in(item, "with_option") ? " WITH GRANT OPTION" : "", text_in(item, "grantee", arena));
    if (!flag_in(row->entry, "only_privileges"))
        return title;
    return arena_format(arena, "%s on %s%s%s", title, text_in(row->entry, "grant_on", arena),
                        default_for ? " " : "", default_for ? default_for : "");
}

/* The entry stands for a privilege that a new object would lack, or else for the revocation of one
 * that it would have. */
static void add_privilege(EntryBuilder *builder, CatalogEntry *parent, const ObjectRow *row,
                          const char *on, const json_t *item)
{
    Arena *arena = builder->catalog->arena;
    const char *default_for = text_in(row->entry, "default_for", arena);
    const char *column = text_in(row->entry, "grant_column", arena);
    const char *grantee = text_in(item, "grantee", arena);
    const char *privilege = text_in(item, "privilege", arena);
    bool with_option = flag_in(item, "with_option");
    bool is_held = flag_in(item, "is_held");
    bool is_attached = flag_in(row->entry, "only_privileges");

    const char *head =
        default_for ? arena_format(arena, "ALTER DEFAULT PRIVILEGES %s ", default_for) : "";
    const char *what = column ? arena_format(arena, "%s (%s) ON %s", privilege, column, on)
                              : arena_format(arena, "%s ON %s", privilege, on);
    const char *grant = arena_format(arena, "%sGRANT %s TO %s%s", head, what, grantee,
                                     with_option ? " WITH GRANT OPTION" : "");
    const char *revoke = arena_format(arena, "%sREVOKE %s%s FROM %s CASCADE", head,
                                      with_option ? "GRANT OPTION FOR " : "", what, grantee);
    CatalogEntry fields = {
        .kind = default_for ? "default privilege" : "privilege",
        .title = privilege_title(row, item, arena),
        .identity = arena_format(arena, "%d %d %s%s TO %s", is_held, with_option, head,
                                 is_attached ? what : privilege,
                                 text_same(grantee, row->owner) ? "OWNER" : grantee),
        .role = grantee,
        .create = is_held ? grant : revoke,
        .drop = is_held ? as_each_grantor(revoke, json_object_get(item, "grantors"), arena) : grant,
        .phase = FIX_PHASE_PRIVILEGES,
        .grant_on = on,
        .privilege = privilege,
        .is_revoked = !is_held,
        .is_default_privilege = default_for != NULL,
    };
    CatalogEntry *entry = entry_add(parent, &fields, arena);
    need_role(builder, entry, json_integer_value(json_object_get(item, "grantee_oid")));
    if (is_attached)
        read_needs(builder, entry, row->entry);
}

static void add_privileges(EntryBuilder *builder, CatalogEntry *parent, const ObjectRow *row,
                           const char *object)
{
    const char *on = text_in(row->entry, "grant_on", builder->catalog->arena);
    on = on ? on : object;
    if (object)
        parent->grant_on = on;
    for (size_t i = 0; i < json_array_size(row->privileges); i++)
        add_privilege(builder, parent, row, on, json_array_get(row->privileges, i));
}

/* Returns the words that name it in ALTER, COMMENT and DROP, such as "TABLE sales.orders". */
static const char *object_clause(const CatalogEntry *entry, const json_t *json, Arena *arena)
{
    const char *given = text_in(json, "object", arena);
    if (given)
        return given;
    char *clause = arena_format(arena, "%s %s", entry->kind, entry->label);
    for (size_t i = 0; entry->kind[i]; i++)
        clause[i] = (char)toupper((unsigned char)clause[i]);
    return clause;
}

static void add_owner_and_comment(EntryBuilder *builder, CatalogEntry *entry, const ObjectRow *row,
                                  const char *object)
{
    Arena *arena = builder->catalog->arena;
    if (row->owner && !entry_is(entry, "column")) {
        CatalogEntry owner = {
            .kind = "owner",
            .identity = "",
            .value = arena_string(arena, row->owner),
            .alter = arena_format(arena, "ALTER %s OWNER TO %s", object, row->owner),
            .phase = FIX_PHASE_OWNERS,
            .only_if_expected = true,
            .is_optional = flag_in(row->entry, "ignores_owner"),
        };
        need_role(builder, entry_add(entry, &owner, arena), row->owner_oid);
    }
    if (row->comment && !flag_in(row->entry, "has_no_comment")) {
        CatalogEntry comment = {
            .kind = "comment",
            .identity = "",
            .value = arena_string(arena, row->comment),
            .alter = arena_format(arena, "COMMENT ON %s IS %s", object, row->comment),
            .drop = arena_format(arena, "COMMENT ON %s IS NULL", object),
            .phase = FIX_PHASE_PRIVILEGES,
            .only_if_expected = true,
        };
        entry_add(entry, &comment, arena);
    }
}

void entry_builder_add(EntryBuilder *builder, const ObjectRow *row)
{
    Catalog *catalog = builder->catalog;
    const json_t *parent_address = json_object_get(row->entry, "parent");
    CatalogEntry *parent =
        parent_address ? catalog_find(catalog, address_of(parent_address)) : &catalog->top;
    if (!parent)
        return;
    if (flag_in(row->entry, "only_privileges")) {
        add_privileges(builder, parent, row, NULL);
        return;
    }
    CatalogEntry *entry = add_entry(builder, parent, row->entry, row->address);
    if (!parent_address)
        map_put(&catalog->by_name, entry_name_hash(entry->kind, entry->name))->pointer = entry;
    const char *object = object_clause(entry, row->entry, catalog->arena);
    if (!entry->drop)
        entry->drop = arena_format(catalog->arena, "DROP %s", object);
    else if (!*entry->drop)
        entry->drop = NULL;

    const json_t *properties = json_object_get(row->entry, "properties");
    for (size_t i = 0; i < json_array_size(properties); i++) {
        const json_t *property = json_array_get(properties, i);
        if (json_is_object(property))
            add_entry(builder, entry, property, address_of(json_object_get(property, "id")));
    }
    add_owner_and_comment(builder, entry, row, object);
    add_privileges(builder, entry, row, object);
}

void entry_builder_add_dependency(EntryBuilder *builder, ObjectAddress from, ObjectAddress to,
                                  bool is_part)
{
    if (is_part)
        map_put(&builder->wholes, object_address_hash(from))->pointer =
            arena_copy(builder->catalog->arena, &to, sizeof to);
    else
        add_pending(builder, (PendingLink){.from = from, .to = to});
}

/* Returns the entry that stands for an object: a table for its row type, say. Or returns NULL. */
static CatalogEntry *resolve(const EntryBuilder *builder, ObjectAddress address)
{
    for (int depth = 0; depth < DEEPEST_PART; depth++) {
        CatalogEntry *entry = catalog_find(builder->catalog, address);
        if (entry)
            return entry;
        const ObjectAddress *whole =
            map_get(&builder->wholes, object_address_hash(address)).pointer;
        if (!whole && !address.column)
            break;
        address = whole ? *whole : (ObjectAddress){.class = address.class, .oid = address.oid};
    }
    return NULL;
}

void entry_builder_finish(EntryBuilder *builder)
{
    for (const PendingLink *link = builder->pending; link; link = link->next) {
        CatalogEntry *from = link->entry ? link->entry : resolve(builder, link->from);
        CatalogEntry *to = resolve(builder, link->to);
        if (!from || !to || from == to || to->parent == from)
            continue;
        if (link->is_owner_column)
            from->owner_column = to;
        else
            entry_link(&from->needs, to, builder->catalog->arena);
    }
    map_free(&builder->wholes);
}
