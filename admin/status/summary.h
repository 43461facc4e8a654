/* Derives the state and the lag of a pipeline from the servers' answers, and checks them against
 * limits. A count that is not known is COUNT_UNKNOWN, seconds or a rate that is not known is NAN,
 * and an absent string is NULL. Pure. */
#pragma once
#include "admin/status/status_data.h"
#include "common/arena.h"

/* What capture and apply have in common. */
typedef struct {
    bool is_configured; /* If false, nothing else about the stage is set. */
    const char *state;  /* A string, since a process of a later version may report a new one. */
    const char *reason;
    const char *since;
    int64_t standbys;
    const char *host;
    int64_t pid;
    const char *version;
    double lag_seconds;
    int64_t lag_records;
    int64_t retries;
    int64_t transactions;
    int64_t changes;
    double transactions_per_second;
    double changes_per_second;
} StageSummary;

typedef struct {
    StageSummary stage;
    int64_t lag_bytes;
    int64_t retained_wal_bytes;
    int64_t tables_copied;
    int64_t tables_remaining;
    int64_t copy_rows;
    int64_t copy_expected_rows;
} CaptureSummary;

typedef struct {
    StageSummary stage;
    int64_t next_offset;
    int64_t failed;
    int64_t held;
    double oldest_parked_seconds;
    json_t *servers; /* An array of rows of the view millrace.apply_server, or NULL. */
} ApplySummary;

typedef struct {
    bool is_configured;
    const char *name;
    const char *problem;
    int64_t first_offset;
    int64_t end_offset;
} TopicSummary;

/* How the target's schema differs from the source's, where DDL is not replicated. */
typedef struct {
    bool is_watched;
    int64_t count;       /* Of the differences. */
    const char *first;   /* Or NULL. */
    const char *problem; /* Why they were not compared, or NULL. */
} SchemaDrift;

typedef struct {
    const char *pipeline;
    const char *state; /* The most severe state of its parts. */
    const char *reason;
    double lag_seconds;
    int64_t parked;
    CaptureSummary capture;
    TopicSummary topic;
    ApplySummary apply;
    SchemaDrift drift; /* status_summarize() leaves it unwatched. */
} StatusSummary;

/* Either may be COUNT_UNKNOWN, for no limit. */
typedef struct {
    int64_t max_lag_ms;
    int64_t max_errors;
} HealthLimits;

typedef enum {
    HEALTH_OK,
    HEALTH_NOT_REPLICATING, /* The pipeline is neither copying nor streaming. */
    HEALTH_LAG_UNKNOWN,
    HEALTH_LAG_TOO_HIGH,
    HEALTH_PARKED_TOO_OLD, /* A parked transaction is older than the limit on lag. */
    HEALTH_TOO_MANY_PARKED,
} Health;

/* The summary borrows `pipeline` and the strings of `data`, but outlives status_data_free(). */
StatusSummary status_summarize(const char *pipeline, const StatusData *data, Arena *arena);
void status_summary_free(StatusSummary *summary);
/* Returns the first problem that applies, in the order of the enum. */
Health status_summary_health(const StatusSummary *summary, HealthLimits limits);
/* Returns a new document, as `status --json` prints it. */
json_t *status_summary_json(const StatusSummary *summary);
