/* For commands: a connection to the target on which the code of ordinary roles may run. Reading a
 * table can already run such code, as can writing it. common/pg/restricted/restricted_login.h has
 * the design. Thread: that of the administrator's connection. */
#pragma once
#include "common/change/value.h"
#include "common/config/config.h"
#include "common/pg/pg.h"

/* Opens `pg` as pg_connect() does, with an empty search path and the Cancel of `admin`. `admin` is
 * a connection as the configured role, outside a transaction.
 *
 * If that role is a superuser and an ordinary role owns something in the database, `pg` belongs to
 * the restricted login, which is created if need be. Apply need not have run. Otherwise `pg`
 * belongs to the configured role, and nothing is changed.
 *
 * The restricted login can use only the tables that login_admit_table() was called for. It owns
 * none of a superuser's tables, and cannot read Millrace's. ERROR_SETUP says what to do if the
 * server turns it away, or if the configured role is no superuser but can take such rights. */
bool login_connect(const Config *config, Pg *admin, const char *application, Pg *pg, Error *err);

/* Lets the connections from login_connect() read and write a table or a sequence, with its
 * partitions and sequences, from their next transaction on. Call it after login_connect(), with
 * `admin` outside a transaction. It does nothing if the table or the restricted login is absent. */
bool login_admit_table(Pg *admin, LcrTable table, Error *err);

/* Sets session_replication_role = replica on a connection from login_connect(), so that its writes
 * fire no ordinary trigger and check no foreign key. */
bool login_act_as_replica(Pg *pg, Error *err);
