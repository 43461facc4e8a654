/* The script by which an administrator sets the source up for a capture whose role may not create
 * event triggers, as on a managed service.
 *
 * The triggers run in every session that runs DDL, a superuser's too. Whoever owns a function that
 * they call, or a table that they write, can therefore run code with that session's rights, whether
 * or not the function is SECURITY DEFINER. So the administrator owns all of schema "millrace", and
 * capture's role may only write its tables and call its functions. An upgrade takes the script
 * again.
 *
 * Thread: the connection's. */
#pragma once
#include "common/buffer.h"
#include "common/pg/pg.h"

/* Adds one transaction that installs or upgrades what the source lacks, for the role of `pg`. */
bool delegation_script(Pg *pg, Buffer *sql, Error *err);
