/* The restricted login: the role through which a superuser's Millrace runs code that ordinary roles
 * wrote, such as defaults, CHECKs, index functions and triggers. A database has at most one.
 *
 * Invariants:
 *  - It is a member only of roles that lead to no superuser, to none of the server's files and to
 *    no owner of Millrace's own objects. That is checked again whenever it is prepared.
 *  - It has rights only on the tables that were admitted to it, and on what their owners own.
 *  - Nobody else can log in as it. It has LOGIN, and a random password that is stored nowhere, only
 *    while Millrace opens a connection.
 *
 * The case that forces a login: SET ROLE and SET SESSION AUTHORIZATION are no barrier, because the
 * code can RESET them.
 *
 * Rejected: a SECURITY DEFINER frame around each write, which cannot take a COPY and does not cover
 * deferred triggers. A stored password, which pg_read_all_data and every dump would reveal. The
 * login on every database, which would need a line in pg_hba.conf even where only superusers write
 * code.
 *
 * Thread: that of the administrator's connection, which must be outside a transaction. */
#pragma once
#include "common/pg/connect.h"

typedef struct {
    /* The configured role has, or can take, the rights of a superuser or of the server's files. */
    bool is_privileged;
    char name[64]; /* Empty if the configured role runs the code itself. */
} RestrictedLogin;

typedef enum {
    LOGIN_IF_ORDINARY_CODE, /* If an ordinary role owns something in the database. */
    LOGIN_ALWAYS,
} LoginNeed;

/* Finds out whether the configured role is privileged, and leaves `name` empty. Changes nothing. */
bool restricted_login_inspect(Pg *admin, RestrictedLogin *login, Error *err);
/* Creates the login or brings it up to date, if the configured role is privileged and `need` holds,
 * or held earlier. Only a superuser can, so another privileged role gets ERROR_SETUP. */
bool restricted_login_prepare(Pg *admin, LoginNeed need, RestrictedLogin *login, Error *err);
/* As pg_connect(), but as the login if it has a name. */
bool restricted_login_connect(Pg *admin, const RestrictedLogin *login, const PgOptions *options,
                              Pg *pg, Error *err);
