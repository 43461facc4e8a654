#include "capture/source/target_schema.h"

#include "common/log.h"

/* A source whose schema never rests must get its stream too. */
enum { MOST_RESTARTS = 5 };

static bool go_on_without(const Error *err)
{
    if (err->kind == ERROR_CANCELLED)
        return false;
    log_warning("the target may lack DDL from before the stream begins, which \"millrace verify "
                "--schema\" would show: %s",
                err->message);
    return true;
}

bool target_schema_catch_up(TargetSchema *schema, const Config *config, const Cancel *cancel,
                            Error *err)
{
    schema->digest = 0;
    if (!config->target || schema->transport->catch_up_schema(config, cancel, &schema->digest, err))
        return true;
    schema->digest = 0;
    return go_on_without(err);
}

bool target_schema_confirm(TargetSchema *schema, const Config *config, const Cancel *cancel,
                           Error *err)
{
    uint64_t digest;
    if (!schema->digest)
        return true;
    if (!schema->transport->read_schema_digest(config, cancel, &digest, err))
        return go_on_without(err);
    if (digest == schema->digest)
        return true;
    error_set(err, ERROR_CONTENTION, "the source's schema changed while the slot was created");
    return schema->restarts++ < MOST_RESTARTS ? false : go_on_without(err);
}
