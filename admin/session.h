/* What most operations of admin/ need: connections to both databases, the rule files, and where the
 * rules send each source table. Each part is set up on request. Thread: the operation's. */
#pragma once

#include "admin/table_mapping.h"
#include "common/config/config.h"
#include "common/pg/restricted/restricted_login.h"

typedef struct {
    const Config *config;
    const Cancel *cancel;
    Arena *arena; /* The caller's. It holds everything that the functions below return. */
    Pg source;
    Pg target;
    RestrictedLogin login; /* As admin_prepare_login() has found or made it. */
    RuleFile rules[TABLE_MAPPING_STAGES];
    TableMapping *mappings; /* One for each of the source's tables, partitioned ones too. */
    size_t mapping_count;
} AdminSession;

/* Borrows all three until admin_session_free(). */
AdminSession admin_session_new(const Config *config, const Cancel *cancel, Arena *arena);
void admin_session_free(AdminSession *session);
/* Returns a session for another thread, which is not connected and borrows the rules and
 * `mappings`. Close its connections instead of freeing it. */
AdminSession admin_session_fork(const AdminSession *session, const Cancel *cancel, Arena *arena);

PgOptions admin_source_options(const AdminSession *session);
/* These do nothing if already connected, and refuse a schema that is newer than this program. */
bool admin_connect_source(AdminSession *session, Error *err);
bool admin_connect_target(AdminSession *session, Error *err);
/* The same for a further connection to the target, which the caller closes. */
bool admin_connect_target_again(const AdminSession *session, Pg *pg, Error *err);
/* Sets the restricted login up, if the target needs it. The session must be connected to the
 * target, outside a transaction. Call it before the next two, and before forking for them. */
bool admin_prepare_login(AdminSession *session, LoginNeed need, Error *err);
/* Lets the restricted connections read and write a table of the target. */
bool admin_admit_table(AdminSession *session, LcrTable table, Error *err);
/* As admin_connect_target_again(), for a connection on which ordinary roles' code may run, such as
 * a default or a CHECK. Merely planning a query on a table can run such code. */
bool admin_connect_target_restricted(const AdminSession *session, Pg *pg, Error *err);
bool admin_load_rules(AdminSession *session, Error *err);
/* Connects to the source and fills `mappings`. The rules must have been loaded. */
bool admin_map_tables(AdminSession *session, Error *err);
/* Loads the rules, connects to both databases and fills `mappings`. */
bool admin_session_open(AdminSession *session, Error *err);

/* Returns a flag for each of `mappings`: whether one of `patterns` (which ends with NULL) names the
 * table or an ancestor of it. Without any pattern, all are set. Returns NULL if it fails. */
const bool *admin_choose_tables(AdminSession *session, const char *const *patterns, Error *err);

/* The stream id of this pipeline's capture, or empty if it has never run. NULL if it fails. */
const char *admin_source_stream(AdminSession *session, Error *err);
/* Whether this pipeline's capture, which must have run, gets the source's DDL. */
bool admin_source_replicates_ddl(AdminSession *session, bool *replicates, Error *err);
/* Whether the target's apply of this name follows another stream than the source's. It is false if
 * either database is not connected or not set up. */
bool admin_apply_is_foreign(AdminSession *session, bool *is_foreign, Error *err);

typedef enum {
    TOPIC_EMPTY,
    TOPIC_OWN_STREAM,
    TOPIC_OTHER_STREAM,
    TOPIC_NOT_AN_LCR,
} TopicContent;

/* Classifies the topic by its last record. `stream` is this pipeline's stream id. */
bool admin_read_topic_content(AdminSession *session, const char *stream, TopicContent *content,
                              Error *err);
/* Sets `*stage` to "capture" or "apply" if that is not running, else to NULL. */
bool admin_find_stopped_stage(AdminSession *session, const char **stage, Error *err);
