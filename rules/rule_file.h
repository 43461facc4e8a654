/* A rule file, checked as far as that is possible without a database. Its arena owns all that it
 * points to. Only rule_file_load() and rule_file_load_for(), in file/load.c, do I/O. Thread:
 * read-only once loaded. */
#pragma once
#include "common/config/config.h"
#include "rules/handler.h"

typedef enum {
    CONFLICT_NONE,
    CONFLICT_ROW_MISSING,
    CONFLICT_ROW_EXISTS,
    CONFLICT_ROW_CHANGED,
    CONFLICT_KINDS,
} ConflictKind;

typedef enum {
    METHOD_PARK,
    METHOD_OVERWRITE,
    METHOD_DISCARD,
    METHOD_MAXIMUM,
    METHOD_MINIMUM,
    METHOD_DELTA,
    METHOD_COUNT,
} ConflictMethod;

/* The keys in a rule file. CONFLICT_NONE has NULL. */
extern const char *const CONFLICT_NAMES[CONFLICT_KINDS];
extern const char *const METHOD_NAMES[METHOD_COUNT];

/* In these structs, `node` is the item's position in the rule file. */
typedef struct Resolver {
    struct Resolver *next;
    const Node *node;
    ConflictMethod method;
    const char *by;   /* The column that maximum or minimum compares. */
    LcrNames columns; /* If empty, every column that no other resolver lists. */
} Resolver;

typedef struct TableRule {
    struct TableRule *next;
    const Node *node;
    TablePattern pattern;
    LcrNames key_columns;
    bool compares;             /* Whether old values are compared. */
    LcrNames compared_columns; /* If empty, all. */
    bool allow_duplicate_rows;
    const Condition *owns; /* The rows that are this apply's, or NULL for all. */
    Resolver *resolvers[CONFLICT_KINDS];
} TableRule;

typedef enum { DEPENDENCY_VALUE, DEPENDENCY_PARENT, DEPENDENCY_CHILD } DependencyKind;

/* One table's part in a declared dependency. */
typedef struct Dependency {
    struct Dependency *next;
    const Node *node;
    DependencyKind kind;
    const char *name; /* Shared by the parts of one dependency. */
    TablePattern pattern;
    LcrNames columns; /* DEPENDENCY_VALUE */
} Dependency;

/* The process whose rules these are. */
typedef enum { STAGE_CAPTURE, STAGE_APPLY } RuleStage;
enum { STAGE_COUNT = STAGE_APPLY + 1 };
extern const char *const STAGE_NAMES[STAGE_COUNT];

typedef struct {
    Arena arena;
    const char *path; /* Or NULL. */
    RuleStage stage;
    uint64_t version; /* A hash of the rule sets, or 0 if there are none. */
    uint64_t digest;  /* A hash of all its sections. */
    bool is_empty;    /* The file has nothing in it, not even {}. */
    bool has_positive;
    Rule *positive;
    Rule *negative;
    TableRule *tables;
    Dependency *dependencies;
    Handler *handlers;
} RuleFile;

/* A NULL `path` gives no rules. `allow_duplicate_rows` is for tables that do not say.
 * Call rule_file_free() whether or not these succeed. */
bool rule_file_load(RuleFile *file, const char *path, RuleStage stage, bool allow_duplicate_rows,
                    Error *err);
/* Loads the file that the configuration names. Also fails if that is empty, or contradicts the
 * configuration. */
bool rule_file_load_for(RuleFile *file, const Config *config, RuleStage stage, Error *err);
void rule_file_free(RuleFile *file);
/* The first entry under `tables` that matches, or NULL. */
const TableRule *rule_file_find_table(const RuleFile *file, LcrTable table);
/* The resolver whose list has `column`, or else the one without a list, or NULL. */
const Resolver *resolver_for(const Resolver *first, const char *column);
