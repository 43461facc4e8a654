/* The raw answers of the source, the target and Kafka, from which summary.h derives the pipeline's
 * state. Strings are in the collector's arena; the JSON values belong to the StatusData. Pure. */
#pragma once
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* For a count or an offset that is not known. */
enum { COUNT_UNKNOWN = -1 };

typedef struct {
    bool is_configured;  /* The configuration names the server that knows about this stage. */
    const char *problem; /* Why that server did not answer, or NULL. */
    bool is_set_up;
    bool is_running; /* It holds its lease, or is a member of its consumer group. */
    bool is_alive;   /* The process that wrote `report` is still connected. */
    json_t *report;  /* Or NULL. */
    /* The SQLSTATE with which the process has failed to update `report`, or empty. */
    char report_failure[6];
    int64_t standbys;
    int64_t queried_us; /* When the server answered. */
} StageData;

typedef struct {
    StageData capture;
    const char *slot_problem; /* Or NULL. */
    int64_t lag_bytes;
    int64_t retained_bytes;
    int64_t tables_copied;
    int64_t tables_remaining;
    bool lacks_event_triggers;

    StageData apply;
    bool only_routes;
    int64_t router_progress_us; /* When the router's offset last advanced, or 0. */
    const char *router_version; /* NULL or empty if the router has not reported it. */
    int64_t next_offset;
    int64_t failed;
    int64_t held;
    int64_t oldest_parked_us; /* Or 0. */
    int64_t tables_loading;
    json_t *servers; /* An array of rows of the view millrace.apply_server, or NULL. */

    bool has_kafka;
    const char *topic;
    const char *topic_problem; /* Or NULL. */
    int64_t first_offset;
    int64_t end_offset;
    int64_t newest_us;    /* The source commit time of the topic's last record, or 0. */
    int64_t unapplied_us; /* The same for the record at `next_offset`. */
    int64_t now_us;
} StatusData;

/* Returns data in which nothing is known yet. */
StatusData status_data_new(void);
void status_data_free(StatusData *data);
/* Lends a string of the stage's last report, or an empty one. */
const char *stage_data_reported(const StageData *stage, const char *key);
/* Whether the report is up to date, as its process is alive and able to write it. */
bool stage_data_is_current(const StageData *stage);
/* Whether the stage runs, and itself reports that it is streaming. */
bool stage_data_is_streaming(const StageData *stage);
