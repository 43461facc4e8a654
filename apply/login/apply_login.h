/* Decides as which role a round's apply servers connect, and connects them.
 *
 * They use the restricted login if the configured role is a superuser and the target has code of
 * ordinary roles. Until it has any they use the configured role, and two checks end the round
 * before such code can run: each transaction looks for an ordinary owner, and the reader looks at
 * the author of each DDL statement.
 *
 * Thread: the coordinator, while no reader runs. */
#pragma once
#include "common/config/config.h"
#include "common/pg/lease.h"
#include "common/pg/restricted/restricted_login.h"
#include "rules/rule_file.h"

/* `control` is the administrator's connection, and apply's schema must be installed. */
bool apply_login_prepare(Pg *control, const ApplyConfig *config, const RuleFile *rules,
                         RestrictedLogin *login, Error *err);
/* As lease_attach(). It replaces a connection that is another role's. */
bool apply_login_attach(Pg *control, const RestrictedLogin *login, const Lease *lease, LeaseUse use,
                        Pg *pg, Error *err);
