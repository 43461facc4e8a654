#include "common/pg/endpoint.h"

#include "common/memory.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Map endpoints; /* Of Endpoint, by a hash of the string. Owner: whoever holds `mutex`. */

static Endpoint *find(const PgOptions *options)
{
    uint64_t key = hash_string(options->user, hash_string(options->conninfo, options->replication));
    MapValue *value = map_put(&endpoints, key);
    if (!value->pointer)
        value->pointer = memory_new(sizeof(Endpoint));
    return value->pointer;
}

Endpoint endpoint_get(const PgOptions *options)
{
    pthread_mutex_lock(&mutex);
    Endpoint endpoint = *find(options);
    pthread_mutex_unlock(&mutex);
    return endpoint;
}

void endpoint_put(const PgOptions *options, Endpoint endpoint)
{
    pthread_mutex_lock(&mutex);
    *find(options) = endpoint;
    pthread_mutex_unlock(&mutex);
}
