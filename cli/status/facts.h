/* What `status` finds out from each server. Strings are in the arena of
 * whoever gathers them. */
#pragma once
#include "common/arena.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* For any number that is not known. */
enum { UNKNOWN = -1 };

typedef struct {
    bool is_asked;       /* The configuration names the server that knows. */
    const char *problem; /* Why that server did not answer, or NULL. */
    bool is_set_up;
    bool is_running;    /* It holds its lease, or is a member of its group. */
    bool is_alive;      /* The process that wrote `report`. */
    json_t *report;     /* Or NULL. */
    char unreported[6]; /* The SQLSTATE with which it has failed to renew `report`, or empty. */
    int64_t standbys;
    int64_t asked_us;
} StageFacts;

typedef struct {
    StageFacts capture;
    const char *slot_problem; /* Or NULL. */
    int64_t lag_bytes;
    int64_t retained_bytes;
    int64_t tables_copied;
    int64_t tables_remaining;

    StageFacts apply;
    bool only_routes;
    int64_t router_progress_us; /* When it last got further, or 0. */
    const char *router_version; /* NULL or empty if it has not said. */
    int64_t next_offset;
    int64_t failed;
    int64_t held;
    int64_t oldest_parked_us; /* Or 0. */
    int64_t tables_loading;
    json_t *servers; /* An array, or NULL. */

    bool has_kafka;
    const char *topic;
    const char *topic_problem; /* Or NULL. */
    int64_t first_offset;
    int64_t end_offset;
    int64_t newest_us;    /* The source's time on the topic's last record, or 0. */
    int64_t unapplied_us; /* On the one at `next_offset`, or 0. */
    int64_t now_us;
} Facts;

/* Nothing is known yet. */
Facts facts_new(void);
void facts_free(Facts *facts);
/* A text of the stage's last report, or an empty one. */
const char *facts_reported(const StageFacts *stage, const char *key);
/* Whether it runs, and says itself that it is streaming. */
bool facts_is_streaming(const StageFacts *stage);
