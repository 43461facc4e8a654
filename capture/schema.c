#include "capture/schema.h"

#include "capture/sql.h"

const SchemaPart CAPTURE_SCHEMA = {
    .name = "capture",
    .steps = (const char *const[]){sql_source_v1, sql_source_step_ddl, sql_source_step_hidden,
                                   sql_source_step_pairs, sql_source_step_history, NULL},
    .routines = (const char *const[]){sql_source_views, sql_source_routines, sql_history_routines,
                                      sql_rule_routines, sql_ddl_facts, sql_ddl_routines,
                                      sql_sequence_routines, sql_step_routines, NULL},
};
