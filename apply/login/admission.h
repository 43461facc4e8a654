/* Gives the restricted login the rights that each LCR needs, before the LCR is bound.
 *
 * The reader admits the tables and approves the DDL of the topic's LCRs, on the administrator's
 * connection. It does neither for the error queue, which the login can write. In a transaction with
 * DDL, the apply server claims the admitted tables, since only it can see the new ones. The SQL is
 * in admitted_table_routines.sql and approved_ddl_routines.sql.
 *
 * Thread: the connection's. */
#pragma once
#include "apply/bind/name_escaper.h"
#include "apply/bind/recheck.h"
#include "apply/txn.h"
#include "common/config/config.h"
#include "common/pg/restricted/restricted_login.h"

/* Initialize the first three fields, which it borrows. */
typedef struct {
    Pg *pg;
    const ApplyConfig *config;
    const RestrictedLogin *login;

    /* Private. */
    Arena arena;
    Map tables; /* By the hash of a table's name. */
    RecheckList claims;
    Position purged_at;
} Admission;

/* For the reader, before it adds `lcr` to `txn`. If the servers have a superuser's rights and an
 * ordinary role wrote the LCR, it creates the login and fails with ERROR_STALE. */
bool admission_admit(Admission *admission, const Lcr *lcr, const Txn *txn, Error *err);
/* For an apply server, within its transaction. */
bool admission_claim(Admission *admission, const Lcr *lcr, Error *err);
/* Makes it claim each table again, as after DDL or a rollback. */
void admission_forget_tables(Admission *admission);
void admission_free(Admission *admission);
