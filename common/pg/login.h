/* Opens a libpq connection to the first of a connection string's hosts that takes it, and runs no
 * statement there. Thread: any. */
#pragma once
#include "common/pg/endpoint.h"

/* Fills `pg`, or leaves it closed. Begins at the endpoint's host, and notes there which answered.
 */
bool login_open(Pg *pg, const PgOptions *options, Endpoint *endpoint, Error *err);
