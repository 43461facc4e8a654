/* Loads each target table when it is first needed, together with the state of its copy and what the
 * rule file says about it, and lends it out. It also remembers the answers to the other per-table
 * questions that cost a query or a search of the rule file.
 *
 * After DDL it asks the target whether a table has changed, before it lends that table again, and
 * loads only those that have. Predicting that from the statement is not enough, since DDL can reach
 * a table through a type, a foreign key, a handler or an event trigger.
 *
 * Nothing is freed before table_cache_free(), because the changes that are on their way to the
 * servers point to their tables.
 *
 * Thread: the one that uses its connection. Any thread may read a lent `table` or `stage`. */
#pragma once
#include "apply/bind/copy_state.h"
#include "apply/bind/handler_calls.h"
#include "common/config/config.h"
#include "common/pg/pg.h"

typedef struct TableCache TableCache;
typedef struct RecordedWriter RecordedWriter;

enum { HANDLED_OP_COUNT = 4 }; /* Insert, update, delete and truncate. */

typedef struct {
    TargetTable table;     /* It may be missing on the target; see its `missing_error`. */
    const char *owned_sql; /* `owns` as SQL, or "". */

    TargetCopyState copy_state;
    bool stages_lcrs;  /* The staging table holds whole LCRs, because a handler takes the rows. */
    TargetTable stage; /* The staging table, into which a resync writes. */
    const char *stage_name;    /* Its name in schema millrace. */
    const char *stage_lcr_sql; /* Inserts a whole LCR into it. */

    /* The change builder keeps these: a hash of the key's column names in the table's last row. */
    bool has_key_signature;
    uint64_t key_signature;

    /* The rest is private to table_cache.c. */
    const HandlerCalls *handlers[HANDLED_OP_COUNT];
    const RecordedWriter *writers;
    struct CacheEntry *entry;
    bool has_rewritten_columns;
    LcrNames rewritten_columns;
} CachedTable;

/* Borrows all three. Loading a table leaves the connection in the database's own lc_monetary. */
TableCache *table_cache_new(Pg *pg, const ApplyConfig *config, const RuleFile *rules);
/* The same for tables that will only be read. It works before the schema's upgrade too. */
TableCache *table_cache_new_brief(Pg *pg, const ApplyConfig *config, const RuleFile *rules);
/* Frees every table that it has lent. Accepts NULL. */
void table_cache_free(TableCache *cache);
/* The bytes that nothing but the cache's end can release, and that the target does not bound. */
size_t table_cache_unbounded_bytes(const TableCache *cache);
/* Makes the cache load a table again if it has changed. The tables that it has lent stay valid. */
void table_cache_invalidate(TableCache *cache);

/* Lends a table, also one that the target lacks. Returns NULL after an error. */
CachedTable *table_cache_get(TableCache *cache, LcrTable name, Error *err);
/* Lends a duplicate of the table whose version is not checked at commit. */
const TargetTable *table_cache_unversioned(TableCache *cache, const CachedTable *cached);
/* Lends the user's handlers for the LCR's op, which must be about rows, a truncate or a copy. */
const HandlerCalls *table_cache_handlers(TableCache *cache, CachedTable *cached, const Lcr *lcr);
/* Lends the columns whose values the target has computed itself, in DDL that rewrote the table.
 * They differ from the source's until the table's next copy. */
bool table_cache_rewritten_columns(TableCache *cache, CachedTable *cached, LcrNames *columns,
                                   Error *err);
/* Forgets those columns at a copy_end, which the target may not have applied yet. */
void table_cache_clear_rewritten_columns(CachedTable *cached);
/* Records on the target, once, that this apply writes the LCR's source table into this table; see
 * routines_shared_tables.sql. `is_queued` says that the LCR comes from the error queue. */
bool table_cache_record_writer(TableCache *cache, CachedTable *cached, const Lcr *lcr,
                               bool is_queued, Error *err);

/* Checks the rule file against the target: its handlers, and the columns of the tables that it
 * names. A table that the target lacks is only a warning. */
bool table_cache_check_rules(TableCache *cache, Error *err);
