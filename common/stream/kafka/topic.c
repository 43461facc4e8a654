#include "common/stream/kafka/topic.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    USUAL_REPLICAS = 3,
    POLL_MS = 100,
    USUAL_BATCH_BYTES = 1000000,
    SMALLEST_BATCH_BYTES = 4096
};

/* Returns the answer to an administrative request, for the caller to destroy, or NULL. */
static rd_kafka_event_t *await_answer(KafkaClient *client, rd_kafka_queue_t *queue,
                                      const char *action, Error *err)
{
    int64_t deadline_ms = clock_ms() + KAFKA_PATIENCE_MS;
    while (kafka_client_poll(client, 0, err)) {
        rd_kafka_event_t *event = rd_kafka_queue_poll(queue, POLL_MS);
        if (event && !rd_kafka_event_error(event))
            return event;
        if (event) {
            kafka_fail(client, action, rd_kafka_event_error(event),
                       rd_kafka_event_error_string(event), err);
            rd_kafka_event_destroy(event);
            break;
        }
        if (clock_ms() > deadline_ms) {
            kafka_fail(client, action, RD_KAFKA_RESP_ERR__TIMED_OUT, NULL, err);
            break;
        }
    }
    return NULL;
}

static bool create(KafkaClient *client, rd_kafka_queue_t *queue, int brokers, Error *err)
{
    const KafkaConfig *config = client->config;
    int replicas = (int)config->replication_factor;
    if (!replicas)
        replicas = brokers < USUAL_REPLICAS ? brokers : USUAL_REPLICAS;
    char text[512];
    rd_kafka_NewTopic_t *topic =
        rd_kafka_NewTopic_new(config->topic, config->partitions ? (int)config->partitions : 1,
                              replicas, text, sizeof text);
    if (!topic)
        return FAIL(err, ERROR_USAGE, "kafka.replication_factor: %s", text);
    snprintf(text, sizeof text, "%" PRId64, config->retention_ms);
    rd_kafka_NewTopic_set_config(topic, "retention.ms", text);
    rd_kafka_NewTopic_set_config(topic, "retention.bytes", "-1");
    rd_kafka_NewTopic_set_config(topic, "cleanup.policy", "delete");
    rd_kafka_NewTopic_set_config(topic, "min.insync.replicas",
                                 replicas >= USUAL_REPLICAS ? "2" : "1");
    rd_kafka_NewTopic_set_config(topic, "unclean.leader.election.enable", "false");
    rd_kafka_CreateTopics(client->handle, &topic, 1, NULL, queue);
    rd_kafka_NewTopic_destroy(topic);

    rd_kafka_event_t *event = await_answer(client, queue, "create", err);
    if (!event)
        return false;
    size_t count;
    const rd_kafka_topic_result_t *result = *rd_kafka_CreateTopics_result_topics(event, &count);
    rd_kafka_resp_err_t code = rd_kafka_topic_result_error(result);
    bool ok = !code || code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS ||
              kafka_fail(client, "create", code, rd_kafka_topic_result_error_string(result), err);
    if (!code)
        log_info("created Kafka topic \"%s\" with %d replica%s; its records %s", config->topic,
                 replicas, replicas == 1 ? "" : "s",
                 config->retention_ms == RETENTION_FOREVER
                     ? "never expire"
                     : "expire after kafka.retention, read or not");
    rd_kafka_event_destroy(event);
    return ok;
}

/* A new topic takes a moment to show. */
static bool await_topic(KafkaClient *client, KafkaCluster *cluster, Error *err)
{
    int64_t deadline_ms = clock_ms() + KAFKA_PATIENCE_MS;
    for (;;) {
        if (!kafka_client_survey(client, cluster, err))
            return false;
        if (cluster->partitions)
            return true;
        if (clock_ms() > deadline_ms)
            return kafka_fail(client, "look up", RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART, NULL,
                              err);
        if (!halt_sleep(client->halt, 10, err))
            return false;
    }
}

static bool check_setting(const KafkaConfig *config, const char *name, const char *value,
                          int64_t *batch_bytes, Error *err)
{
    char wanted[32];
    snprintf(wanted, sizeof wanted, "%" PRId64, config->retention_ms);
    if (strcmp(name, "max.message.bytes") == 0)
        text_to_integer(value, 0, INT32_MAX, batch_bytes);
    if (strcmp(name, "cleanup.policy") == 0 && strstr(value, "compact")) {
        error_set(err, ERROR_SETUP, "Kafka topic \"%s\" is compacted, which would remove changes",
                  config->topic);
        return FAIL_HINT(err,
                         "Set its cleanup.policy to delete, or use a topic with another name.");
    }
    if (config->partitions)
        return true;
    if (strcmp(name, "retention.ms") == 0 && strcmp(value, wanted) != 0)
        log_warning("Kafka topic \"%s\" has retention.ms=%s, not the %s of kafka.retention; the "
                    "topic's value decides when "
                    "records expire, read or not",
                    config->topic, value, wanted);
    if (strcmp(name, "retention.bytes") == 0 && strcmp(value, "-1") != 0)
        log_warning(
            "Kafka topic \"%s\" has retention.bytes=%s; records beyond that expire, read or not",
            config->topic, value);
    return true;
}

static bool check_settings(KafkaClient *client, rd_kafka_queue_t *queue, int64_t *batch_bytes,
                           Error *err)
{
    rd_kafka_ConfigResource_t *request =
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, client->config->topic);
    rd_kafka_DescribeConfigs(client->handle, &request, 1, NULL, queue);
    rd_kafka_ConfigResource_destroy(request);

    rd_kafka_event_t *event = await_answer(client, queue, "describe", err);
    if (!event)
        return false;
    size_t count;
    const rd_kafka_ConfigResource_t *topic =
        *rd_kafka_DescribeConfigs_result_resources(event, &count);
    rd_kafka_resp_err_t code = rd_kafka_ConfigResource_error(topic);
    bool ok = !code || kafka_fail(client, "describe", code,
                                  rd_kafka_ConfigResource_error_string(topic), err);
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(topic, &count);
    for (size_t i = 0; ok && i < count; i++) {
        const char *value = rd_kafka_ConfigEntry_value(entries[i]);
        ok = !value || check_setting(client->config, rd_kafka_ConfigEntry_name(entries[i]), value,
                                     batch_bytes, err);
    }
    rd_kafka_event_destroy(event);
    return ok;
}

/* The producer does not learn the topic's limit, and cannot split a batch that is refused. */
static bool choose_batch_size(const KafkaConfig *config, int64_t topic_bytes, int64_t *bytes,
                              Error *err)
{
    const char *wanted = kafka_property(config, "message.max.bytes");
    if (!wanted || !text_to_integer(wanted, 0, INT32_MAX, bytes))
        *bytes = USUAL_BATCH_BYTES;
    /* Compression makes random data a little larger. */
    topic_bytes -= topic_bytes / 32 + KAFKA_ENVELOPE_BYTES;
    if (*bytes > topic_bytes)
        *bytes = topic_bytes;
    /* A record larger than the whole queue would wait for room for ever. */
    int64_t queue_kb;
    wanted = kafka_property(config, "queue.buffering.max.kbytes");
    if (wanted && text_to_integer(wanted, 0, INT32_MAX, &queue_kb) && *bytes > queue_kb * 1024)
        *bytes = queue_kb * 1024;
    if (*bytes >= SMALLEST_BATCH_BYTES)
        return true;
    error_set(err, ERROR_SETUP, "messages for Kafka topic \"%s\" are limited to too small a size",
              config->topic);
    return FAIL_HINT(
        err, "Allow at least 8 kB in the topic's max.message.bytes and in kafka.properties.");
}

bool kafka_topic_ensure(KafkaClient *client, int *partitions, int64_t *batch_bytes, Error *err)
{
    KafkaCluster cluster;
    int64_t topic_bytes = USUAL_BATCH_BYTES;
    if (!kafka_client_survey(client, &cluster, err))
        return false;
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client->handle);
    bool ok = (cluster.partitions || (create(client, queue, cluster.brokers, err) &&
                                      await_topic(client, &cluster, err))) &&
              check_settings(client, queue, &topic_bytes, err);
    rd_kafka_queue_destroy(queue);
    *partitions = cluster.partitions;
    return ok && choose_batch_size(client->config, topic_bytes, batch_bytes, err);
}

static bool open_client(KafkaClient *client, const KafkaConfig *config, const Halt *halt,
                        Error *err)
{
    return kafka_client_open(client, config, RD_KAFKA_CONSUMER,
                             kafka_configure(config, RD_KAFKA_CONSUMER), halt, err);
}

bool kafka_topic_prepare(const KafkaConfig *config, const Halt *halt, int64_t *batch_bytes,
                         Error *err)
{
    KafkaClient client;
    int partitions;
    bool ok = open_client(&client, config, halt, err) &&
              kafka_topic_ensure(&client, &partitions, batch_bytes, err);
    kafka_client_close(&client);
    return ok;
}

bool kafka_topic_inspect(const KafkaConfig *config, const Halt *halt, bool *exists, Error *err)
{
    KafkaClient client;
    KafkaCluster cluster = {0};
    int64_t batch_bytes;
    bool ok =
        open_client(&client, config, halt, err) && kafka_client_survey(&client, &cluster, err);
    *exists = cluster.partitions > 0;
    if (ok && *exists)
        ok = kafka_topic_ensure(&client, &cluster.partitions, &batch_bytes, err);
    else if (ok && config->replication_factor > cluster.brokers) {
        error_set(err, ERROR_SETUP,
                  "kafka.replication_factor is %" PRId64
                  ", and Kafka has only %d of the brokers for that",
                  config->replication_factor, cluster.brokers);
        ok = FAIL_HINT(err, "Lower it, or leave it out.");
    }
    kafka_client_close(&client);
    return ok;
}

static bool delete_topic(KafkaClient *client, rd_kafka_queue_t *queue, Error *err)
{
    rd_kafka_DeleteTopic_t *request = rd_kafka_DeleteTopic_new(client->config->topic);
    rd_kafka_DeleteTopics(client->handle, &request, 1, NULL, queue);
    rd_kafka_DeleteTopic_destroy(request);
    rd_kafka_event_t *event = await_answer(client, queue, "delete", err);
    if (!event)
        return false;
    size_t count;
    const rd_kafka_topic_result_t *result = *rd_kafka_DeleteTopics_result_topics(event, &count);
    rd_kafka_resp_err_t code = rd_kafka_topic_result_error(result);
    bool ok = !code ||
              kafka_fail(client, "delete", code, rd_kafka_topic_result_error_string(result), err);
    rd_kafka_event_destroy(event);
    return ok;
}

bool kafka_topic_delete(const KafkaConfig *config, const Halt *halt, Error *err)
{
    KafkaClient client;
    bool ok = open_client(&client, config, halt, err);
    if (ok) {
        rd_kafka_queue_t *queue = rd_kafka_queue_new(client.handle);
        ok = delete_topic(&client, queue, err);
        rd_kafka_queue_destroy(queue);
    }
    kafka_client_close(&client);
    return ok;
}
