#include "apply/intake/courier.h"

#include "common/stream/kafka/properties.h"
#include "common/stream/piece.h"

#include <string.h>

static bool send_pieces(Courier *c, const OutletTopic *topic, const Parcel *parcel,
                        size_t header_length, Error *err)
{
    size_t key_length = parcel->key ? strlen(parcel->key) : 0;
    size_t room = topic->largest_record > key_length ? topic->largest_record - key_length : 0;
    if (c->record.length <= room)
        return outlet_publish(topic, parcel->key, parcel->spread, &c->record, err);
    Cutter cutter;
    if (!cutter_start(&cutter, &c->record, header_length, false, room)) {
        error_set(err, ERROR_SETUP,
                  "a message key of %zu bytes is too large for topic \"%s\", whose limit is %zu "
                  "bytes for key and value together",
                  key_length, parcel->topic, topic->largest_record);
        return FAIL_HINT(err, "Name smaller columns as the rule's enqueue.key.");
    }
    while (cutter_next(&cutter, &c->piece))
        if (!outlet_publish(topic, parcel->key, parcel->spread, &c->piece, err))
            return false;
    return true;
}

static bool send_parcel(Courier *c, const Parcel *parcel, Error *err)
{
    if (!kafka_is_topic_name(parcel->topic) || strcmp(parcel->topic, c->config->topic) == 0) {
        error_set(err, ERROR_SETUP, "a rule cannot enqueue to topic \"%s\"", parcel->topic);
        return FAIL_HINT(err,
                         "Its name is past the limit of %d characters, or apply reads it. Change "
                         "the rule's topic.",
                         KAFKA_LONGEST_TOPIC);
    }
    if (!c->outlet)
        c->outlet = outlet_new(c->config, c->halt);
    const OutletTopic *topic =
        outlet_topic(c->outlet, parcel->topic, parcel->route->partitions, err);
    buffer_clear(&c->record);
    lcr_write_header(&c->record, &parcel->lcr);
    size_t header_length = c->record.length;
    lcr_write_content(&c->record, &parcel->lcr);
    lcr_write_end(&c->record, false);
    if (!topic && err->kind == ERROR_SETUP)
        error_detail(err, "A rule routes there. To go past it, give that rule another topic, or "
                          "discard such LCRs with a negative one.");
    return topic && send_pieces(c, topic, parcel, header_length, err);
}

bool courier_send(Courier *c, const Parcel *first, Error *err)
{
    for (const Parcel *parcel = first; parcel && !c->failed; parcel = parcel->next)
        c->failed = !send_parcel(c, parcel, err);
    return !c->failed;
}

bool courier_flush(Courier *c, Error *err)
{
    c->failed = c->failed || (c->outlet && !outlet_flush(c->outlet, err));
    return !c->failed;
}

void courier_close(Courier *c)
{
    outlet_free(c->outlet);
    buffer_free(&c->record);
    buffer_free(&c->piece);
}
