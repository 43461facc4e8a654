/* The configuration file, validated and with defaults filled in. Its strings are in `Config.arena`.
 * Thread: read-only once loaded. */
#pragma once
#include "common/arena.h"
#include "common/error.h"
#include "common/map.h"

#include <stdint.h>

enum { CONFIG_MAX_PARALLELISM = 64, RETENTION_FOREVER = -1 };

/* For a limit that is not set. */
#define CONFIG_INFINITE INT64_MAX

typedef struct Property {
    struct Property *next;
    const char *name;
    const char *value;
} Property;

typedef struct {
    const char *brokers;
    const char *topic;
    int64_t format; /* Of what capture writes: 1 or 2. */
    int64_t retention_ms;
    int64_t replication_factor; /* 0: by the size of the cluster. */
    Property *properties;
} KafkaConfig;

typedef struct {
    const char *method; /* wal or snapshot_log */
    bool copy;
    bool ddl;
    bool sequences;
    const char *replica_identity; /* auto, full or keep */
    const char *rules;            /* A path, or NULL. */
    const char **messages;        /* The prefixes of the logical messages to capture. */
    size_t message_count;
    const char *http; /* Or NULL. */
} CaptureConfig;

typedef struct {
    const char *name;
    int64_t parallelism;
    const char *commit_serialization; /* full or dependent */
    int64_t txn_lcr_spill_threshold;
    const char *rules; /* A path, or NULL. */
    const char *user;  /* Or NULL. */
    const char *tag;
    bool captured;
    bool disable_on_error;
    int64_t max_errors;
    bool allow_duplicate_rows;
    bool enforce_foreign_keys;
    int64_t start_scn; /* 0: none. */
    Map skip_offsets;  /* The keys are the offsets. */
    int64_t maximum_scn;
    int64_t time_limit; /* In seconds. */
    int64_t transaction_limit;
    bool disable_on_limit;
    int64_t trace_level;
    bool write_alert_log;
    const char *http; /* Or NULL. */
} ApplyConfig;

typedef struct {
    Arena arena;
    const char *path;
    const char *name;
    const char *source;
    const char *target;
    const char *log_format; /* text or json */
    KafkaConfig kafka;
    CaptureConfig capture;
    ApplyConfig apply;
} Config;

/* The keys that a command requires, as flags for config_load(). */
enum {
    NEEDS_SOURCE = 1,
    NEEDS_TARGET = 2,
    NEEDS_KAFKA = 4,
    NEEDS_SOURCE_IF_CAPTURED = 8,
    NEEDS_TARGET_OR_RULES = 16, /* An apply without a target only routes. */
    /* The file is optional. Without it, `name` is NULL and the rest has its defaults. */
    NEEDS_NO_FILE = 32,
};

extern const Config CONFIG_DEFAULTS;

/* Call config_free() whether or not this succeeds. */
bool config_load(Config *config, const char *path, unsigned needs, Error *err);
void config_free(Config *config);
bool config_uses_logs(const Config *config);
