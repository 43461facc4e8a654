/* What row_changes.c, table_changes.c and ddl_changes.c need to turn one LCR into changes. The
 * change builder makes one for each LCR, and it borrows everything. Thread: the change builder's.
 */
#pragma once
#include "apply/bind/table_cache.h"
#include "apply/txn.h"

/* An argument for the SQL routines that run the user's code. They set their own search_path, and so
 * must be told the session's. */
#define USER_PATH "pg_catalog.current_setting('search_path')"

typedef struct {
    const ApplyConfig *config;
    const RuleFile *rules;
    TableCache *tables;
    Binder *binder;
    Txn *txn; /* Receives the changes. */
    /* If false, the changes run nothing and cannot fail. They only carry the LCR's dependency keys,
     * as for an LCR that the user has skipped in the error queue. */
    bool runs;
    TemplateId template; /* Of the LCR, if that is a row just as a packed message has it. */
} BindContext;
