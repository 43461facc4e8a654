#include "common/config/config.h"

#include "common/config/expand.h"
#include "common/config/setting.h"
#include "common/memory.h"
#include "common/monitor/address.h"
#include "common/pg/connect.h"
#include "common/pg/quote.h"
#include "common/text.h"
#include "common/transport/kafka/properties.h"
#include "common/transport/topic_name.h"

#include <strings.h>
#include <unistd.h>

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"

/* "millrace_" and the name must fit the 63 bytes of a slot's name. */
enum { LONGEST_NAME = 54, LONGEST_TAG = 200 };

static bool is_made_of(const char *text, const char *characters, size_t longest)
{
    return strlen(text) <= longest && text[strspn(text, characters)] == '\0';
}

static bool read_name(const Setting *s, const Node *node, Arena *arena, void *field, Error *err)
{
    if (!setting_text(s, node, arena, field, err))
        return false;
    if (is_made_of(node->text, LOWER_AND_DIGITS "_-", LONGEST_NAME) && !strchr("_-", *node->text))
        return true;
    error_set(err, ERROR_USAGE, "\"%s\" cannot be used as a name", node->text);
    return FAIL_HINT(
        err, "Use at most %d lower-case letters, digits, _ and -, starting with a letter or digit.",
        LONGEST_NAME);
}

static bool read_topic(const Setting *s, const Node *node, Arena *arena, void *field, Error *err)
{
    if (!setting_text(s, node, arena, field, err))
        return false;
    if (topic_name_is_valid(node->text))
        return true;
    error_set(err, ERROR_USAGE, "\"%s\" is not a name that Kafka allows", node->text);
    return FAIL_HINT(err, "Use at most %d letters, digits, dots, _ and -.", TOPIC_NAME_MAX_LENGTH);
}

static bool read_database(const Setting *s, const Node *node, Arena *arena, void *field, Error *err)
{
    if (!setting_text(s, node, arena, field, err))
        return false;
    return pg_check_conninfo(node->text, err);
}

/* Takes "a:9092,b:9092" or a list. */
static bool read_brokers(const Setting *s, const Node *node, Arena *arena, void *field, Error *err)
{
    const char **brokers = field;
    if (node->kind != NODE_LIST || !node->first) {
        if (!setting_text(s, node, arena, field, err))
            return false;
        return kafka_check_brokers(*brokers, err);
    }
    for (const Node *item = node->first; item; item = item->next) {
        const char *one;
        if (!setting_text(s, item, arena, &one, err))
            return false;
        *brokers = item == node->first ? one : arena_format(arena, "%s,%s", *brokers, one);
    }
    return kafka_check_brokers(*brokers, err);
}

static bool read_retention(const Setting *s, const Node *node, Arena *arena, void *field,
                           Error *err)
{
    const char *text;
    int64_t *retention_ms = field;
    if (!setting_text(s, node, arena, &text, err))
        return false;
    if (strcasecmp(text, "forever") == 0 || strcmp(text, "-1") == 0) {
        *retention_ms = RETENTION_FOREVER;
        return true;
    }
    if (text_to_duration(text, retention_ms))
        return true;
    error_set(err, ERROR_USAGE, "\"%s\" is not a duration", text);
    return FAIL_HINT(err, "Write forever, or a whole number with a unit: 90s, 30m, 12h, 7d.");
}

static bool read_properties(const Setting *s, const Node *node, Arena *arena, void *field,
                            Error *err)
{
    if (node->kind == NODE_SCALAR || node->kind == NODE_LIST)
        return FAIL(err, ERROR_USAGE, "expected lines of the form \"property: value\"");
    Property **link = field;
    for (const Node *item = node->first; item; item = item->next, link = &(*link)->next) {
        *link = ARENA_NEW(arena, Property, 1);
        (*link)->name = item->key;
        if (!setting_text(s, item, arena, &(*link)->value, err) ||
            !kafka_check_property(item->key, item->text, err)) {
            error_context(err, "%s", s->path);
            return document_error_context(item, err);
        }
    }
    return true;
}

static bool read_path(const Setting *s, const Node *node, Arena *arena, void *field, Error *err)
{
    if (!setting_text(s, node, arena, field, err))
        return false;
    *(const char **)field = expand_path(node->text, node->file, arena);
    return true;
}

static bool read_address(const Setting *s, const Node *node, Arena *arena, void *field, Error *err)
{
    if (!setting_text(s, node, arena, field, err))
        return false;
    return address_parse(node->text, &(Address){0}, err);
}

static bool read_tag(const Setting *s, const Node *node, Arena *arena, void *field, Error *err)
{
    if (!setting_text(s, node, arena, field, err))
        return false;
    if (strlen(node->text) > LONGEST_TAG)
        return FAIL(err, ERROR_USAGE, "a tag has at most %d bytes", LONGEST_TAG);
    return true;
}

static bool read_prefixes(const Setting *s, const Node *node, Arena *arena, void *field, Error *err)
{
    CaptureConfig *capture = field;
    size_t count = 0;
    for (const Node *item = document_first(node); item; item = document_next(node, item))
        count++;
    capture->messages = ARENA_NEW(arena, const char *, count);
    for (const Node *item = document_first(node); item; item = document_next(node, item))
        if (!setting_text(s, item, arena, &capture->messages[capture->message_count++], err))
            return false;
    return true;
}

static bool read_offsets(const Setting *s, const Node *node, Arena *arena, void *field, Error *err)
{
    for (const Node *item = document_first(node); item; item = document_next(node, item)) {
        int64_t offset;
        if (!setting_integer(s, item, arena, &offset, err))
            return FAIL_HINT(err, "Write an offset, or a list of them such as [17, 18].");
        map_put(field, (uint64_t)offset)->number = 1;
    }
    return true;
}

static bool read_limit(const Setting *s, const Node *node, Arena *arena, void *field, Error *err)
{
    if (node->text && strcasecmp(node->text, "infinite") == 0) {
        *(int64_t *)field = CONFIG_INFINITE;
        return true;
    }
    if (!setting_integer(s, node, arena, field, err))
        return FAIL_HINT(err, "Write infinite for no limit.");
    return true;
}

/* An scn is an LSN, so it may be written as a decimal number or as PostgreSQL writes an LSN. */
static bool read_scn(const Setting *s, const Node *node, Arena *arena, void *field, Error *err)
{
    const char *text;
    uint64_t lsn;
    if (!setting_text(s, node, arena, &text, err))
        return false;
    if (is_made_of(text, "0123456789abcdefABCDEF/", 17) && lsn_parse(text, &lsn) &&
        lsn < CONFIG_INFINITE) {
        *(int64_t *)field = (int64_t)lsn;
        return true;
    }
    /* Only apply.maximum_scn has a minimum, and only it may be infinite. */
    SettingReader *read_number = s->min ? read_limit : setting_integer;
    if (read_number(s, node, arena, field, err))
        return true;
    return FAIL_HINT(err, "Write an LCR's scn, such as 23803720, or an LSN, such as 0/16B3748.");
}

const Config CONFIG_DEFAULTS = {
    .log_format = "text",
    .kafka = {.format = 1, .retention_ms = RETENTION_FOREVER},
    .capture =
        {.method = "wal", .copy = true, .ddl = true, .sequences = true, .replica_identity = "auto"},
    .apply = {.parallelism = 4,
              .captured = true,
              .tag = "00",
              .commit_serialization = "full",
              .txn_lcr_spill_threshold = 10000,
              .max_errors = 100000,
              .allow_duplicate_rows = true,
              .maximum_scn = CONFIG_INFINITE,
              .time_limit = CONFIG_INFINITE,
              .transaction_limit = CONFIG_INFINITE,
              .write_alert_log = true},
};

#define FIELD(member) offsetof(Config, member)

static const Setting SETTINGS[] = {
    {.path = "name", .read = read_name, .offset = FIELD(name)},
    {.path = "source", .read = read_database, .offset = FIELD(source)},
    {.path = "target", .read = read_database, .offset = FIELD(target)},
    {.path = "kafka.brokers", .read = read_brokers, .offset = FIELD(kafka.brokers)},
    {.path = "kafka.topic", .read = read_topic, .offset = FIELD(kafka.topic)},
    {.path = "kafka.retention", .read = read_retention, .offset = FIELD(kafka.retention_ms)},
    {.path = "kafka.format",
     .read = setting_integer,
     .offset = FIELD(kafka.format),
     .min = 1,
     .max = 2},
    {.path = "kafka.replication_factor",
     .read = setting_integer,
     .offset = FIELD(kafka.replication_factor),
     .min = 1,
     .max = INT16_MAX},
    {.path = "kafka.properties", .read = read_properties, .offset = FIELD(kafka.properties)},
    {.path = "capture.method",
     .read = setting_choice,
     .offset = FIELD(capture.method),
     .choices = "wal, snapshot_log"},
    {.path = "capture.copy", .read = setting_boolean, .offset = FIELD(capture.copy)},
    {.path = "capture.ddl", .read = setting_boolean, .offset = FIELD(capture.ddl)},
    {.path = "capture.sequences", .read = setting_boolean, .offset = FIELD(capture.sequences)},
    {.path = "capture.replica_identity",
     .read = setting_choice,
     .offset = FIELD(capture.replica_identity),
     .choices = "auto, full, keep"},
    {.path = "capture.rules", .read = read_path, .offset = FIELD(capture.rules)},
    {.path = "capture.messages", .read = read_prefixes, .offset = FIELD(capture)},
    {.path = "apply.captured", .read = setting_boolean, .offset = FIELD(apply.captured)},
    {.path = "apply.tag", .read = read_tag, .offset = FIELD(apply.tag)},
    {.path = "apply.name", .read = read_name, .offset = FIELD(apply.name)},
    {.path = "apply.parallelism",
     .read = setting_integer,
     .offset = FIELD(apply.parallelism),
     .min = 1,
     .max = CONFIG_MAX_PARALLELISM},
    {.path = "apply.commit_serialization",
     .read = setting_choice,
     .offset = FIELD(apply.commit_serialization),
     .choices = "full, dependent"},
    {.path = "apply.txn_lcr_spill_threshold",
     .read = setting_integer,
     .offset = FIELD(apply.txn_lcr_spill_threshold),
     .min = 1,
     .max = UINT32_MAX},
    {.path = "apply.rules", .read = read_path, .offset = FIELD(apply.rules)},
    {.path = "apply.user", .read = setting_text, .offset = FIELD(apply.user)},
    {.path = "apply.disable_on_error",
     .read = setting_boolean,
     .offset = FIELD(apply.disable_on_error)},
    {.path = "apply.max_errors",
     .read = read_limit,
     .offset = FIELD(apply.max_errors),
     .min = 1,
     .max = UINT32_MAX},
    {.path = "apply.allow_duplicate_rows",
     .read = setting_boolean,
     .offset = FIELD(apply.allow_duplicate_rows)},
    {.path = "apply.enforce_foreign_keys",
     .read = setting_boolean,
     .offset = FIELD(apply.enforce_foreign_keys)},
    {.path = "apply.start_scn",
     .read = read_scn,
     .offset = FIELD(apply.start_scn),
     .min = 0,
     .max = INT64_MAX},
    {.path = "apply.skip_offsets",
     .read = read_offsets,
     .offset = FIELD(apply.skip_offsets),
     .min = 0,
     .max = INT64_MAX - 1},
    {.path = "apply.maximum_scn",
     .read = read_scn,
     .offset = FIELD(apply.maximum_scn),
     .min = 1,
     .max = INT64_MAX},
    {.path = "apply.time_limit",
     .read = read_limit,
     .offset = FIELD(apply.time_limit),
     .min = 1,
     .max = UINT32_MAX},
    {.path = "apply.transaction_limit",
     .read = read_limit,
     .offset = FIELD(apply.transaction_limit),
     .min = 1,
     .max = UINT32_MAX},
    {.path = "apply.disable_on_limit",
     .read = setting_boolean,
     .offset = FIELD(apply.disable_on_limit)},
    {.path = "apply.trace_level",
     .read = setting_integer,
     .offset = FIELD(apply.trace_level),
     .min = 0,
     .max = UINT32_MAX},
    {.path = "apply.write_alert_log",
     .read = setting_boolean,
     .offset = FIELD(apply.write_alert_log)},
    {.path = "capture.http", .read = read_address, .offset = FIELD(capture.http)},
    {.path = "apply.http", .read = read_address, .offset = FIELD(apply.http)},
    {.path = "log_format",
     .read = setting_choice,
     .offset = FIELD(log_format),
     .choices = "text, json"},
    {0},
};

static bool fail_missing(const Node *root, const char *key, const char *example, Error *err)
{
    error_set(err, ERROR_USAGE, "key \"%s\" is missing", key);
    error_hint(err, "Add a line such as: %s", example);
    return document_error_context(root, err);
}

static bool check_needs(const Config *c, const Node *root, unsigned needs, Error *err)
{
    bool applies = needs & NEEDS_TARGET_OR_RULES;
    bool needs_source =
        needs & NEEDS_SOURCE || (needs & NEEDS_SOURCE_IF_CAPTURED && c->apply.captured);
    bool needs_target = needs & NEEDS_TARGET || (applies && !c->apply.rules);
    /* Only captured changes that go to a target can do without a broker. */
    bool needs_kafka = needs & NEEDS_KAFKA || (applies && !(c->target && c->apply.captured));
    if (!c->name)
        return fail_missing(root, "name", "name: shop", err);
    if (needs_source && !c->source)
        return fail_missing(root, "source", "source: postgresql://app@db1/shop", err);
    if (needs_target && !c->target)
        return fail_missing(root, "target", "target: postgresql://app@db2/shop", err);
    if (needs_kafka && !c->kafka.brokers)
        return fail_missing(root, "kafka.brokers", "kafka: {brokers: \"localhost:9092\"}", err);
    return true;
}

bool config_load(Config *config, const char *path, unsigned needs, Error *err)
{
    *config = CONFIG_DEFAULTS;
    config->path = arena_string(&config->arena, path);
    if (needs & NEEDS_NO_FILE && access(path, F_OK) != 0)
        return true;
    const Node *root = document_load(&config->arena, path, err);
    if (!root && access(path, F_OK) != 0)
        error_hint(err,
                   "Name the configuration file with -c FILE or MILLRACE_CONFIG. It needs name, "
                   "source, target and kafka.brokers; \"millrace --help\" shows one.");
    if (!root || !settings_read(SETTINGS, root, &config->arena, config, err))
        return false;
    if (!check_needs(config, root, needs, err))
        return false;
    if (config_uses_logs(config) && config->capture.message_count) {
        error_set(err, ERROR_USAGE,
                  "capture.messages needs capture.method: wal, as messages are only in the WAL");
        return document_error_context(root, err);
    }
    if (!config->kafka.topic)
        config->kafka.topic = arena_format(&config->arena, "millrace.%s", config->name);
    if (!config->apply.name)
        config->apply.name = config->name;
    return true;
}

void config_free(Config *config)
{
    map_free(&config->apply.skip_offsets);
    arena_free(&config->arena);
}

bool config_uses_logs(const Config *config)
{
    return strcmp(config->capture.method, "snapshot_log") == 0;
}
