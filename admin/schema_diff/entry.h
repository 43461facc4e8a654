/* One thing in a database's catalog that can be compared: an object such as a table, a column or an
 * index, or a property of one such as its owner, its default or a privilege on it. Entries form a
 * tree, in which a table has its columns and indexes below it, and each object its properties.
 *
 * The queries in sql/ give each entry as JSON, under the names of these fields. Every name in its
 * SQL has its schema. Pure. */
#pragma once

#include "admin/table_mapping.h"
#include "common/map.h"

/* The order in which missing entries are created, as far as their dependencies leave it open. */
typedef enum {
    FIX_PHASE_DEFINITIONS,
    FIX_PHASE_CONSTRAINTS,
    FIX_PHASE_OWNERS,
    FIX_PHASE_PRIVILEGES,
    FIX_PHASE_COUNT,
} FixPhase;

typedef struct CatalogEntry CatalogEntry;

typedef struct EntryLink {
    struct EntryLink *next;
    CatalogEntry *entry;
} EntryLink;

/* As in pg_depend. It is all zero for a property that has no row of its own in the catalog. */
typedef struct {
    uint32_t class;
    uint32_t oid;
    uint32_t column;
} ObjectAddress;

struct CatalogEntry {
    CatalogEntry *parent;
    CatalogEntry *next; /* Its sibling. */
    CatalogEntry *children;
    CatalogEntry *last_child;
    EntryLink *needs;           /* What must exist before it can. */
    CatalogEntry *owner_column; /* Of a sequence, if a column owns it. */
    ObjectAddress address;

    const char *kind;     /* Such as "table" or "default". */
    const char *label;    /* An object's name, as SQL writes it. NULL for a property. */
    const char *title;    /* For messages about a property, if its kind does not say enough. */
    const char *identity; /* Tells it from its siblings of the same kind, in SQL's tokens. */
    LcrTable name;        /* Its schema and its bare name, as far as it has them. */
    const char *role;     /* Whose privilege or setting it is, as SQL writes it. */
    const char *hint;     /* What to do about a difference that SQL does not fix. */

    /* What is compared. Two servers may print one expression differently, and so may one server
     * after a dump and restore. So if the values differ and the shapes do not, the target runs both
     * probes. A probe is a script that returns the expressions as the target prints them. */
    const char *value;
    const char *shape; /* What no probe covers, and what `alter` cannot change. */
    const char *probe;

    /* Its SQL. Any of it may be NULL. */
    const char *create;
    /* If set, `create` is followed by a list of the children's definitions, and then by this. */
    const char *create_end;
    const char *definition; /* Its part of its parent's `create`, which may be empty. */
    const char *alter;      /* Gives it this value. Without a `create`, it also creates it. */
    const char *drop;
    const char *rename; /* Needs the `sql_name` of the new name after it. */
    const char *sql_name;
    /* A trigger's state until the cutover, and the statement that sets it. */
    const char *interim_value;
    const char *interim_alter;
    FixPhase phase;

    const char *grant_on;  /* What follows ON in a GRANT: "TABLE sales.orders", or "TABLES". */
    const char *privilege; /* If it stands for one, such as "SELECT"... */
    bool is_revoked;       /* ...or for the revocation of one that a new object has. */
    bool is_default_privilege;
    bool only_if_expected; /* A property that the target may have although the source does not. */
    bool is_listed;        /* Such a property is still listed, as an object would be. */
    bool is_optional;      /* The target need not have it. */
    bool is_inherited;     /* It comes from a parent table, where it is compared. */
    bool is_tuning;        /* It is copied with a new table, and the target's own from then on. */
    bool is_manual;        /* Its SQL is for a person to run. */
    bool holds_data;       /* Dropping it would lose rows or values. */
    bool is_key;           /* An index or a constraint on plain columns, without a predicate. */
    bool restricts_other_rows; /* It is unique, or a foreign key. */
    bool is_unlogged;
    bool is_populated; /* A materialized view. */

    /* selection.c sets these in the source's entries. */
    const TableMapping *mapping; /* These two are a table's. */
    const Destination *destination;
    LcrTable new_name;         /* `name` on the target. */
    LcrTable stream_name;      /* `name` after the rules, unless it is a table's. */
    const CatalogEntry *lacks; /* If it is left out for something that it needs, that. */
    bool is_misplaced;         /* The target has it in the source's schema, and not in that of
                                  `stream_name`. */
    bool is_selected;          /* The rules pass it. */
    bool is_left_out;          /* The rules keep it, or something it needs, from the target. */
    bool is_expected;          /* The target must have it. */
    bool is_masked;            /* A column. */
    bool is_hashed;            /* A column that is masked by HMAC. */
    bool is_retyped;           /* Such a column that is not text on the source. */
    bool is_split;             /* A table whose rows go to several. */
    bool is_lenient;           /* The target may give it further properties. */
    bool ignores_names;        /* A renamed table, whose indexes may have generated names. */
    bool is_visited;

    CatalogEntry *match; /* The other side's entry, which matching.c finds. */
};

typedef struct {
    CatalogEntry top; /* No entry itself. Its children are those that belong to nothing else. */
    Map by_address;
    Map by_name; /* Of the top-level entries, by kind, schema and bare name. */
    uint64_t digest;
    Arena *arena;
} Catalog;

static inline bool entry_is_property(const CatalogEntry *entry)
{
    return entry->label == NULL;
}

bool entry_is(const CatalogEntry *entry, const char *kind);
/* Whether it is a table, a view, a materialized view or a foreign table. */
bool entry_is_relation(const CatalogEntry *entry);
/* Whether it is a function, a procedure or an aggregate. */
bool entry_is_routine(const CatalogEntry *entry);
/* Returns the top-level entry that it is, or belongs to. */
CatalogEntry *entry_root(const CatalogEntry *entry);
/* Returns its first child of that kind, or NULL. */
CatalogEntry *entry_child(const CatalogEntry *entry, const char *kind);
/* Returns the entry after `entry` in a walk of all that is below `top`, parents first, or NULL. */
CatalogEntry *entry_walk(const CatalogEntry *top, const CatalogEntry *entry);
/* Appends a copy of `fields` to the parent's children, and returns it. */
CatalogEntry *entry_add(CatalogEntry *parent, const CatalogEntry *fields, Arena *arena);
void entry_link(EntryLink **list, CatalogEntry *entry, Arena *arena);

uint64_t object_address_hash(ObjectAddress address);
uint64_t entry_name_hash(const char *kind, LcrTable name);
/* These return NULL if there is none. */
CatalogEntry *catalog_find(const Catalog *catalog, ObjectAddress address);
CatalogEntry *catalog_find_name(const Catalog *catalog, const char *kind, LcrTable name);
/* Frees all but the entries, which are in the arena. */
void catalog_free(Catalog *catalog);
