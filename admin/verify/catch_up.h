/* Lets the target catch up with the source, for comparisons that several threads make. Thread: any;
 * it locks itself, and one thread waits at a time. */
#pragma once

#include "admin/session.h"

#include <pthread.h>

/* Read its results only while no other thread uses it. */
typedef struct {
    pthread_mutex_t lock;
    const char *stopped_stage; /* "capture" or "apply" if it has given up waiting for that. */
    int64_t parked;            /* The most that the error queue has held. */
} CatchUp;

void catch_up_init(CatchUp *catch_up);
void catch_up_free(CatchUp *catch_up);
/* `session` is the calling thread's. It gives up on a pipeline that is not running, whose lag would
 * never end, and then returns at once from all later calls. */
bool catch_up_wait(CatchUp *catch_up, AdminSession *session, Error *err);
