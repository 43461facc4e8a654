#include "capture/schema.h"

#include "capture/sql.h"

const SchemaPart CAPTURE_SCHEMA = {
    .name = "capture",
    .has_leases = true,
    /* The upgrade's own DDL fires the event triggers, whose functions are half replaced until it
       ends. */
    .prologue = "CREATE OR REPLACE FUNCTION millrace.on_ddl() RETURNS event_trigger LANGUAGE "
                "plpgsql AS 'BEGIN END'",
    .steps = (const char *const[]){sql_source_v1, sql_source_v2, NULL},
    .routines = (const char *const[]){sql_two_way_routines, sql_source_views, sql_source_routines,
                                      sql_identity_routines, sql_gap_routines, sql_history_routines,
                                      sql_rule_routines, sql_session_routines, sql_type_routines,
                                      sql_conversion_routines, sql_ddl_facts, sql_sequence_routines,
                                      sql_step_routines, sql_ddl_routines, NULL},
};
