#include "cli/status/facts.h"

#include <string.h>

Facts facts_new(void)
{
    return (Facts){.lag_bytes = UNKNOWN,
                   .retained_bytes = UNKNOWN,
                   .tables_copied = UNKNOWN,
                   .tables_remaining = UNKNOWN,
                   .next_offset = UNKNOWN,
                   .failed = UNKNOWN,
                   .held = UNKNOWN,
                   .first_offset = UNKNOWN,
                   .end_offset = UNKNOWN};
}

void facts_free(Facts *facts)
{
    json_decref(facts->capture.report);
    json_decref(facts->apply.report);
    json_decref(facts->servers);
}

const char *facts_reported(const StageFacts *stage, const char *key)
{
    const char *text = json_string_value(json_object_get(stage->report, key));
    return text ? text : "";
}

bool facts_is_streaming(const StageFacts *stage)
{
    return stage->is_running && stage->is_alive && !*stage->unreported &&
           strcmp(facts_reported(stage, "state"), "streaming") == 0;
}
