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
    /* A view comes after the functions that it calls, and before those that use its row type. */
    .routines = (const char *const[]){sql_two_way_routines,
                                      sql_candidate_views,
                                      sql_capture_process_view,
                                      sql_table_def_routines,
                                      sql_table_setup_routines,
                                      sql_identity_routines,
                                      sql_name_history_routines,
                                      sql_column_history_routines,
                                      sql_swap_routines,
                                      sql_copy_request_routines,
                                      sql_gap_routines,
                                      sql_publication_routines,
                                      sql_poll_routines,
                                      sql_reset_routines,
                                      sql_write_guard_routines,
                                      sql_ddl_state_routines,
                                      sql_script_routines,
                                      sql_statement_text_routines,
                                      sql_ddl_filter_routines,
                                      sql_ddl_catalog_routines,
                                      sql_type_routines,
                                      sql_conversion_routines,
                                      sql_sequence_use_routines,
                                      sql_sequence_routines,
                                      sql_definition_routines,
                                      sql_reference_routines,
                                      sql_result_routines,
                                      sql_privilege_routines,
                                      sql_extension_routines,
                                      sql_missed_ddl_routines,
                                      sql_ddl_drop_routines,
                                      sql_ddl_prepare_routines,
                                      sql_ddl_event_routines,
                                      sql_ddl_trigger_routines,
                                      NULL},
};
