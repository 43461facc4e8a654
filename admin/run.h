/* Runs capture and apply in one process, through Kafka or without a broker. Thread: the main one;
 * it starts one for each stage. */
#pragma once
#include "common/cancel.h"
#include "common/config/config.h"
#include "common/transport/transport.h"

typedef struct {
    const Config *config;
    const Cancel *cancel;
    atomic_bool *reload; /* Any thread sets it to have both stages reload their rule files. */
} RunRequest;

/* Returns true once it is cancelled. When either stage ends, the other is stopped too. */
bool run_pipeline(const RunRequest *request, Error *err);
/* Gives a transport the functions by which capture reaches the target. */
void run_link_target(Transport *transport);
