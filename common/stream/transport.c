#include "common/stream/transport.h"

enum { READ_MS = 100, READ_TRIES = 100 };

bool feed_read_at(Feed *feed, const char *topic, int64_t offset, Record *record, Error *err)
{
    *record = (Record){0};
    if (!feed->rewind(feed, offset, err))
        return false;
    for (int tries = 0; !record->data && !record->offset; tries++) {
        if (tries == READ_TRIES)
            return FAIL(err, ERROR_OUTAGE, "could not read the last records of topic \"%s\"",
                        topic);
        if (!feed->read(feed, READ_MS, record, err))
            return false;
    }
    return true;
}
