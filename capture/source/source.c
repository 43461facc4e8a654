#include "capture/source/source.h"

#include "capture/schema.h"
#include "capture/source/change_source.h"
#include "capture/source/slot.h"
#include "capture/sql.h"
#include "capture/tables/rule_install.h"
#include "common/pg/origin.h"
#include "common/text.h"
#include "common/transport/transport.h"

#include <stdio.h>
#include <stdlib.h>

/* This capture's row of millrace.capture, and its slot; see slot_state.sql. */
typedef struct {
    bool known; /* The row exists. */
    bool slot_ready;
    bool rewound;
    bool needs_new_slot;
    bool starts_over;  /* The capture was reset. */
    bool is_inherited; /* The row came with a copy of another database. */
    bool used_logs;
    bool is_target; /* An apply writes to this database. */
    char stream[LCR_LONGEST_STREAM + 1];
    Position published;
    uint64_t rules_version;
    uint64_t system;
    uint64_t timeline;

    bool has_slot;
    bool slot_is_here; /* It belongs to this database. */
    bool slot_is_lost;
    bool may_fail_over; /* It can become a failover slot, and is not one yet. */
    char invalidation_reason[64];
    uint64_t confirmed_scn;
} SlotState;

static bool check_server(Source *source, Error *err)
{
    bool standby;
    if (!pg_query_bool(&source->pg, "SELECT pg_is_in_recovery()", NULL, &standby, err))
        return false;
    if (standby)
        return FAIL(err, ERROR_OUTAGE, "the source is a standby, and capture needs the primary");
    if (!source->method->check_server(source, err))
        return false;
    return pg_money_shift(&source->pg, &source->money_shift, err);
}

bool source_open(Source *source, RuleLoader *loader, const Lease *lease, Metrics *metrics,
                 Error *err)
{
    const Config *config = loader->config;
    *source = (Source){.config = config,
                       .loader = loader,
                       .lease = lease,
                       .metrics = metrics,
                       .method = capture_method_of(config)};
    snprintf(source->slot, sizeof source->slot, "millrace_%s", config->name);
    for (char *dash; (dash = strchr(source->slot, '-'));)
        *dash = '_';
    if (!lease_connect(lease, LEASE_OWN_SQL, &source->pg, err))
        return false;
    if (!lease_fence(lease, &source->pg, err))
        return false;
    return check_server(source, err);
}

bool source_open_copy(Source *source, const Source *original, const Cancel *cancel, Error *err)
{
    *source = *original;
    source->pg = (Pg){0};
    source->apply_rules = (ApplyRules){0};
    if (!lease_connect(source->lease, LEASE_OWN_SQL, &source->pg, err))
        return false;
    source->pg.cancel = cancel;
    return true;
}

void source_close(Source *source)
{
    apply_rules_free(&source->apply_rules);
    pg_close(&source->pg);
}

static bool read_slot_state(Source *source, SlotState *state, Error *err)
{
    PGresult *result =
        pg_query(&source->pg, sql_slot_state, PG_ARGS(source->config->name, source->slot), err);
    if (!result)
        return false;
    *state = (SlotState){
        .known = pg_bool(result, 0, "known"),
        .slot_ready = pg_bool(result, 0, "slot_ready"),
        .rewound = pg_bool(result, 0, "rewound"),
        .used_logs = pg_bool(result, 0, "used_logs"),
        .is_target = pg_bool(result, 0, "is_target"),
        .has_slot = source->method->has_slot && pg_bool(result, 0, "has_slot"),
        .slot_is_here = pg_bool(result, 0, "slot_is_here"),
        .slot_is_lost = pg_bool(result, 0, "slot_is_lost"),
        .may_fail_over = source->method->has_slot && pg_bool(result, 0, "may_fail_over"),
        .needs_new_slot = pg_bool(result, 0, "needs_new_slot"),
        .starts_over = pg_bool(result, 0, "starts_over"),
        .is_inherited = pg_bool(result, 0, "is_inherited"),
        .system = strtoull(pg_text(result, 0, "system"), NULL, 10),
        .timeline = (uint64_t)pg_integer(result, 0, "timeline"),
        .published = {.scn = (uint64_t)pg_integer(result, 0, "published_scn"),
                      .sub = (uint64_t)pg_integer(result, 0, "published_sub")},
        .confirmed_scn = (uint64_t)pg_integer(result, 0, "confirmed_scn"),
        .rules_version = strtoull(pg_text(result, 0, "rules"), NULL, 10),
    };
    text_copy(state->stream, sizeof state->stream, pg_text(result, 0, "stream"));
    text_copy(state->invalidation_reason, sizeof state->invalidation_reason,
              pg_text(result, 0, "invalidation_reason"));
    PQclear(result);
    return true;
}

static bool check_method(const Source *source, const SlotState *state, Error *err)
{
    const Config *config = source->config;
    if (state->known && state->used_logs != config_uses_logs(config)) {
        error_set(
            err, ERROR_SETUP,
            "capture \"%s\" was set up with another capture.method, and a stream cannot change it",
            config->name);
        return FAIL_HINT(err, HINT_START_OVER, config->name, config->apply.name);
    }
    if (source->method->has_slot || !state->is_target)
        return true;
    error_set(
        err, ERROR_SETUP,
        "an apply writes to the source, and snapshot logs cannot tell its changes from others");
    return FAIL_HINT(err, "Chains and two-way pairs need capture.method: wal.");
}

static bool check_slot_state(const Source *source, const SlotState *state, Error *err)
{
    if (!check_method(source, state, err))
        return false;
    if (state->has_slot && !(state->known && state->slot_is_here)) {
        error_set(err, ERROR_SETUP,
                  "replication slot \"%s\" already exists on the source's server, and is not this "
                  "capture's",
                  source->slot);
        return FAIL_HINT(
            err,
            "Choose another name in the configuration. If nothing uses that slot, drop it with "
            "SELECT pg_drop_replication_slot('%s').",
            source->slot);
    }
    if (!state->slot_ready)
        return true;
    if (state->rewound)
        error_set(err, ERROR_SETUP,
                  "the topic is ahead of the source, which must have been restored to an earlier "
                  "state, or promoted before it had all");
    else if (state->is_inherited && !state->has_slot)
        error_set(err, ERROR_SETUP,
                  "the source is a copy of the database that capture \"%s\" was set up on",
                  source->config->name);
    else if (!source->method->has_slot || source->needs_new_slot ||
             (state->has_slot && !state->slot_is_lost))
        return true;
    else if (!state->has_slot)
        error_set(err, ERROR_SETUP, "replication slot \"%s\" is gone from the source",
                  source->slot);
    else if (*state->invalidation_reason && strcmp(state->invalidation_reason, "wal_removed") != 0)
        error_set(err, ERROR_SETUP,
                  "replication slot \"%s\" is lost: the source has invalidated it (%s)",
                  source->slot, state->invalidation_reason);
    else
        error_set(
            err, ERROR_SETUP,
            "replication slot \"%s\" is lost: the source removed WAL that it needed (wal_removed)",
            source->slot);
    error_detail(err, "The changes made since then cannot be recovered from the WAL.");
    return FAIL_HINT(err, HINT_START_OVER, source->config->name, source->config->apply.name);
}

bool source_verify(Source *source, Error *err)
{
    SlotState state;
    if (!read_slot_state(source, &state, err))
        return false;
    return check_slot_state(source, &state, err);
}

static void set_resume_position(Source *source, const SlotState *state)
{
    Position confirmed = {.scn = state->confirmed_scn};
    source->has_published = state->published.scn != 0;
    source->resume = position_before(confirmed, state->published) ? state->published : confirmed;
}

bool source_prepare(Source *source, Error *err)
{
    DatabaseId id;
    SlotState state;
    int version;
    /* A newer schema is refused before its other part is touched. */
    if (!schema_version(&source->pg, &CAPTURE_SCHEMA, &version, err))
        return false;
    if (!origin_prepare(&source->pg, source->metrics, &id, err))
        return false;
    if (!schema_install(&source->pg, &CAPTURE_SCHEMA, source->metrics, err))
        return false;
    if (!read_slot_state(source, &state, err))
        return false;
    text_copy(source->stream, sizeof source->stream, state.stream);
    source->slot_ready = state.slot_ready;
    source->needs_new_slot = state.needs_new_slot;
    source->delivered = state.published;
    set_resume_position(source, &state);
    /* pg_upgrade makes a new system, which counts its timelines from 1 again. */
    source->is_upgraded = state.system && source->system && state.system != source->system;
    source->last_timeline = state.system == source->system ? state.timeline : 0;
    /* Only from version 17 on does pg_upgrade carry a slot over, and there ours is a failover slot.
     * Any other that has its name was made by hand, and lacks the changes before it. */
    bool has_own_slot =
        state.has_slot && !state.may_fail_over && PQserverVersion(source->pg.conn) >= 170000;
    bool upgrade_dropped_slot = source->is_upgraded && state.slot_ready && !has_own_slot &&
                                !state.is_inherited && !state.rewound;
    if (upgrade_dropped_slot && !slot_request_renewal(source, err))
        return false;
    return check_slot_state(source, &state, err);
}

/* A new stream keeps the database's id only if this is known not to be a copy (common/pg/origin.h).
 * To start over after a promotion is how a source before version 17 fails over. */
static bool choose_id(Source *source, const SlotState *state, DatabaseId *id, Error *err)
{
    OriginClaim claim;
    if (state->known) {
        snprintf(id->text, sizeof id->text, "%.*s", (int)strcspn(state->stream, "-"),
                 state->stream);
        return true;
    }
    if (!origin_prepare(&source->pg, source->metrics, id, err))
        return false;
    if (!origin_read_claim(&source->pg, id->text, &claim, err))
        return false;
    if (claim.is_current || (state->starts_over && (claim.is_promoted || claim.is_upgraded)))
        return true;
    return origin_regenerate(&source->pg, id, err);
}

/* The publication must be committed before the slot exists, because it is looked up as of each
 * change. A leftover, such as one restored from a dump, may list the wrong tables. */
static bool create_publication(Source *source, Error *err)
{
    if (!pg_run(&source->pg,
                "WITH forgotten AS (DELETE FROM millrace.pending_ddl WHERE capture = $1) DELETE "
                "FROM millrace.publication_state WHERE capture = $1",
                PG_ARGS(source->config->name), err))
        return false;
    if (!pg_run(&source->pg, "SELECT millrace.create_publication($1)",
                PG_ARGS(source->config->name), err))
        return FAIL_CONTEXT(err, "could not create publication \"%s\"", source->slot);
    return true;
}

static bool register_epoch(Source *source, const DatabaseId *id, Error *err)
{
    const Config *config = source->config;
    PGresult *result =
        pg_query(&source->pg, sql_capture_new_epoch,
                 PG_ARGS(config->name, source->slot, config->capture.replica_identity,
                         pg_number(source->loader->current.version).text, id->text,
                         config->capture.ddl && source->method->has_slot ? "t" : "f",
                         config->capture.sequences ? "t" : "f", config->capture.method),
                 err);
    if (!result)
        return FAIL_CONTEXT(err, "could not register capture \"%s\" on the source", config->name);
    snprintf(source->stream, sizeof source->stream, "%s", pg_text(result, 0, "stream"));
    source->epoch = (uint64_t)pg_integer(result, 0, "epoch");
    source->origin_relid = (uint32_t)pg_integer(result, 0, "origin_relid");
    source->ddl_event_relid = (uint32_t)pg_integer(result, 0, "notice_relid");
    PQclear(result);
    return origin_claim(&source->pg, id->text, err);
}

bool source_begin_epoch(Source *source, Error *err)
{
    const RuleFile *rules = &source->loader->current;
    DatabaseId id;
    SlotState state;
    if (!read_slot_state(source, &state, err))
        return false;
    if (!choose_id(source, &state, &id, err))
        return false;
    if (!source->method->install(source, err))
        return false;
    /* Rules that have passed once must not fail a restart because a table has gone. */
    if (state.rules_version != rules->version &&
        !rule_install_check(source, rules, RULES_AT_START, err))
        return false;
    /* A slot that was never used may be older than some table's membership of the publication. */
    if (state.has_slot && !state.slot_ready && !slot_drop(source, err))
        return false;
    source->slot_ready = state.slot_ready;
    source->copies = source->config->capture.copy || state.starts_over;

    /* One transaction, so that a name that maps to another capture's slot harms nothing. */
    if (!pg_run(&source->pg, "BEGIN", NULL, err))
        return false;
    if (!register_epoch(source, &id, err))
        return false;
    if (source->method->has_slot && !state.slot_ready && !create_publication(source, err))
        return false;
    if (!rule_install_write_patterns(source, err))
        return false;
    return pg_run(&source->pg, "COMMIT", NULL, err);
}

/* The flag is stored, because the source's own epoch and WAL will catch up with the stream. */
bool source_refuse_rewound(Source *source, Error *err)
{
    if (!pg_run(&source->pg, "UPDATE millrace.capture SET rewound = true WHERE name = $1",
                PG_ARGS(source->config->name), err))
        return false;
    return check_slot_state(source, &(SlotState){.slot_ready = true, .rewound = true}, err);
}

bool source_record_ready(Source *source, const char *snapshot, Error *err)
{

    source->slot_ready =
        pg_run(&source->pg, sql_capture_ready,
               PG_ARGS(source->config->name, snapshot, source->copies ? "f" : "t"), err);
    return source->slot_ready;
}

bool source_prepare_slot(Source *source, Error *err)
{
    if (!source->slot_ready && !source->method->begin_stream(source, NULL, err))
        return false;
    if (source->needs_new_slot && !slot_renew(source, err))
        return false;
    SlotState state;
    if (!read_slot_state(source, &state, err))
        return false;
    if (!check_slot_state(source, &state, err))
        return false;
    if (state.may_fail_over && !slot_allow_failover(source, err))
        return false;
    set_resume_position(source, &state);
    return true;
}

/* The slot that pg_upgrade has carried over is past the stream's end, with nothing between. */
Position source_prev_position(const Source *source)
{
    if (!source->has_published)
        return (Position){0};
    bool has_jumped = (source->is_upgraded || source->needs_new_slot) &&
                      position_before(source->delivered, source->resume);
    return has_jumped ? source->delivered : source->resume;
}

bool source_record_epoch_published(Source *source, Position position, Error *err)
{
    source->needs_new_slot = source->is_upgraded = false;
    return pg_run(&source->pg, sql_capture_record_position,
                  PG_ARGS(source->config->name, pg_number(position.scn).text,
                          pg_number(position.sub).text, pg_number(source->system).text,
                          pg_number(source->timeline).text),
                  err);
}

bool source_record_published(Source *source, Position position, Error *err)
{
    return pg_run(
        &source->pg,
        "UPDATE millrace.capture SET published_scn = $2, published_sub = $3 WHERE name = $1",
        PG_ARGS(source->config->name, pg_number(position.scn).text, pg_number(position.sub).text),
        err);
}

bool source_record_sync_point(Source *source, uint64_t scn, uint64_t changed_scn, Error *err)
{
    source->unrecorded_scn = scn;
    source->unrecorded_changed_scn = changed_scn;
    return source_retry_sync_point(source, err);
}

bool source_retry_sync_point(Source *source, Error *err)
{
    bool is_recorded;
    if (!source->unrecorded_scn)
        return true;
    if (!pg_query_bool(&source->pg, sql_sync_point_record,
                       PG_ARGS(source->config->name, pg_number(source->unrecorded_scn).text,
                               pg_number(source->unrecorded_changed_scn).text),
                       &is_recorded, err))
        return false;
    if (is_recorded)
        source->unrecorded_scn = source->unrecorded_changed_scn = 0;
    return true;
}
