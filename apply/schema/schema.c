/* Apply's part of schema "millrace" on the target: the steps that create its tables, and the
 * scripts that define its functions and views. Each script opens with its purpose. The designs are
 * in routines_progress.sql, routines_copy.sql, routines_ddl.sql and routines_ddl_roles.sql.
 *
 * These settings, all named millrace.*, carry state between SQL calls. Unlike Millrace's tables,
 * they are accessible to the apply user, so none of them decides what runs as a superuser.
 *
 *   For the session
 *     apply_user        The role that writes to users' tables, or "none". Set by server_role.sql.
 *                       Read by the *_as_user() functions and begin_copy().
 *     builds_indexes    Whether the process has an index builder. Set by server_role.sql, and read
 *                       by limit_index_build().
 *     warned_sequences  The sequences that were already warned about. Set and read by
 *                       advance_sequence().
 *     owners_checked_at How many transactions had ended when no ordinary role owned anything. Set
 *                       and read by check_no_ordinary_owner(), and cleared by end_ddl().
 *     scan_ids          The error queue entries to read. Set by queue_scan.c, and read by
 *                       error_scan.sql.
 *
 *   For the transaction
 *     ddl_plan          How to run a DDL statement. Set by begin_ddl(), and read by execute_ddl().
 *     ddl_before        The catalog before that statement. Set by begin_ddl(), and read by
 *                       end_ddl().
 *     ddl_remaining     Work that must wait for a copy. Cleared by begin_ddl(), set by
 *                       run_ddl_awaiting_copy() and copy_replaced_rows(), and read by end_ddl().
 *     ddl_runs          How many statements have run as another role. Set and read by
 *                       run_ddl_as().
 *     swap_created      The tables that table swaps have created. Set and read by
 *                       run_swap_definition().
 *     owned_table       A table whose TRUNCATE goes to a handler, and its `owns` condition. Both
 *     owned             are set by table_changes.c, and read by execute_lcr().
 *     row_checks_<oid>  Conditions on the rows that a handler writes to that table. Set by
 *                       handler_guards.c, and read by check_handler_row() for execute_lcr().
 *
 * The routines raise two SQLSTATEs that users never see in the error queue: MRAGN makes apply start
 * a new session, and MRSET stops it. MRUND is raised and caught within one function, to roll back a
 * subtransaction. docs/errors.md lists the others. */
#include "apply/schema/schema.h"

#include "apply/sql.h"

static const char *const STEPS[] = {sql_target_v1, sql_target_v2, NULL};

/* PostgreSQL checks the body of a LANGUAGE sql function when it is created, so such a function must
 * come after those that it calls. */
static const char *const ROUTINES[] = {
    sql_routines_progress,
    sql_routines_origin,
    sql_routines_errors,
    sql_routines_schema_check,
    sql_routines_two_way,
    sql_routines_crossed_truncate,

    /* Writing to users' tables. */
    sql_routines_write_checks,
    sql_routines_apply_user,
    sql_routines_tables,
    sql_routines_shared_tables,
    sql_routines_foreign_keys,
    sql_routines_deferred_checks,
    sql_routines_execute_lcr,

    /* Initial load and resync. */
    sql_routines_copy,
    sql_routines_copy_compare,
    sql_routines_copy_merge,
    sql_routines_copy_handlers,

    /* DDL and sequences. */
    sql_routines_ddl_roles,
    sql_routines_ddl_code,
    sql_routines_ddl_reach,
    sql_routines_ddl,
    sql_routines_ddl_postponed,
    sql_routines_ddl_index_build,
    sql_routines_ddl_swap,
    sql_routines_ddl_types,
    sql_routines_ddl_money,
    sql_routines_sequences,

    sql_routines_views,
    NULL,
};

const SchemaPart APPLY_SCHEMA = {
    .name = "apply",
    .has_leases = true,
    .steps = STEPS,
    .routines = ROUTINES,
};
