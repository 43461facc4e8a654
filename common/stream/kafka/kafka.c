#include "common/stream/kafka/kafka.h"

Transport kafka_transport(const KafkaConfig *config)
{
    return (Transport){config->topic, config, kafka_open_sink, kafka_open_feed, kafka_open_tracker};
}
