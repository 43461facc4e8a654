#include "common/pg/login_failure.h"

#include <criterion/criterion.h>

#define FAILED "connection to server at \"db1\", port 5432 failed: "

static void expect(const char *message, ErrorKind at_first, ErrorKind later)
{
    cr_expect_eq(login_failure_kind(message, false), at_first, "%s", message);
    cr_expect_eq(login_failure_kind(message, true), later, "%s", message);
}

Test(login_failure, a_server_that_is_away_is_waited_for)
{
    expect(FAILED "Connection refused", ERROR_OUTAGE, ERROR_OUTAGE);
    expect(FAILED "FATAL:  57P03: the database system is starting up", ERROR_OUTAGE, ERROR_OUTAGE);
    expect(FAILED "FATAL:  55000: database \"shop\" is not currently accepting connections",
           ERROR_OUTAGE, ERROR_OUTAGE);
    expect(FAILED "FATAL:  08P01: client_login_timeout (server down)", ERROR_OUTAGE, ERROR_OUTAGE);
    expect(FAILED "FATAL:  08P01: no more connections allowed (max_client_conn)", ERROR_OUTAGE,
           ERROR_OUTAGE);
}

Test(login_failure, a_wrong_password_is_an_error_even_after_a_right_one)
{
    expect(FAILED "FATAL:  28P01: password authentication failed for user \"app\"", ERROR_SETUP,
           ERROR_SETUP);
    expect(FAILED "FATAL:  08P01: SASL authentication failed", ERROR_SETUP, ERROR_SETUP);
    expect(FAILED "fe_sendauth: no password supplied", ERROR_SETUP, ERROR_SETUP);
}

Test(login_failure, being_kept_out_is_an_outage_only_once_the_login_has_worked)
{
    expect(FAILED "FATAL:  42501: permission denied for database \"shop\"", ERROR_SETUP,
           ERROR_OUTAGE);
    expect(FAILED "FATAL:  28000: role \"app\" is not permitted to log in", ERROR_SETUP,
           ERROR_OUTAGE);
    expect(FAILED "FATAL:  3D000: database \"shop\" does not exist", ERROR_SETUP, ERROR_OUTAGE);
    expect(FAILED "FATAL:  08P01: no such database: shop", ERROR_SETUP, ERROR_OUTAGE);
}
