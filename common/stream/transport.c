#include "common/stream/transport.h"

enum { READ_MS = 100, READ_TRIES = 100 };

bool feed_read_last(Feed *feed, const char *topic, Record *record, Error *err)
{
    int64_t first;
    int64_t end;
    *record = (Record){0};
    if (!feed->bounds(feed, &first, &end, err) ||
        (first < end && !feed->rewind(feed, end - 1, err)))
        return false;
    for (int tries = 0; first < end && !record->data && !record->offset; tries++) {
        if (tries == READ_TRIES)
            return FAIL(err, ERROR_OUTAGE, "could not read the last record of topic \"%s\"", topic);
        if (!feed->read(feed, READ_MS, record, err))
            return false;
    }
    return true;
}
