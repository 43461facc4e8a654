#include "admin/verify/verify.h"

#include "admin/verify/verification_record.h"
#include "common/memory.h"

#include <stdlib.h>

struct Verifier {
    Arena arena;
    AdminSession session;
    CatchUp catch_up;
    const bool *chosen;        /* For each of the session's mappings, or NULL for all. */
    const char *stopped_stage; /* At the start. */
    SchemaDiff schema;
    VerifyResult result;
};

/* A stopped pipeline is not waited for, unless rows turn out to differ. */
static bool catch_up_if_running(void *context, Error *err)
{
    Verifier *verifier = context;
    return verifier->stopped_stage || catch_up_wait(&verifier->catch_up, &verifier->session, err);
}

static void note_pipeline_state(Verifier *verifier, bool differs)
{
    VerifyResult *result = &verifier->result;
    result->parked = verifier->catch_up.parked;
    if (verifier->catch_up.stopped_stage)
        result->stopped_stage = verifier->catch_up.stopped_stage;
    else if (differs)
        result->stopped_stage = verifier->stopped_stage;
}

bool verifier_compare_schemas(Verifier *verifier, Error *err)
{
    SchemaDiffRequest request = {.chosen = verifier->chosen,
                                 .sets_sequences = true,
                                 .catch_up = catch_up_if_running,
                                 .context = verifier};
    if (!schema_diff_run(&verifier->session, &request, &verifier->schema, err))
        return false;
    verifier->result.schema = &verifier->schema.findings;
    note_pipeline_state(verifier, verifier->schema.findings.differences.count > 0);
    return verifier->chosen ||
           carry_list_make(&verifier->session, &verifier->schema, &verifier->result.carried, err);
}

bool verifier_compare_rows(Verifier *verifier, const RowVerifyOptions *options, Error *err)
{
    AdminSession *session = &verifier->session;
    VerifyResult *result = &verifier->result;
    if (!result->schema && !catch_up_if_running(verifier, err))
        return false;
    result->tables = verified_tables_list(session->mappings, session->mapping_count,
                                          verifier->chosen, session->arena);
    if (!verification_record_stamp(session, result->tables, err))
        return false;
    if (!row_verifier_run(session, &verifier->catch_up, options, result->tables, err))
        return false;
    result->has_compared_rows = true;
    note_pipeline_state(verifier, false);
    /* A parked transaction may have been edited already, and be applied later. */
    bool is_reliable =
        !verifier->stopped_stage && !verifier->catch_up.stopped_stage && !result->parked;
    return verification_record_write(session, result->tables, is_reliable, err);
}

static bool prepare(Verifier *verifier, const char *const *patterns, Error *err)
{
    if (!admin_session_open(&verifier->session, err))
        return false;
    if (*patterns) {
        verifier->chosen = admin_choose_tables(&verifier->session, patterns, err);
        if (!verifier->chosen)
            return false;
    }
    return admin_find_stopped_stage(&verifier->session, &verifier->stopped_stage, err);
}

Verifier *verifier_new(const VerifyRequest *request, Error *err)
{
    Verifier *verifier = memory_new(sizeof *verifier);
    verifier->session = admin_session_new(request->config, request->cancel, &verifier->arena);
    catch_up_init(&verifier->catch_up);
    if (prepare(verifier, request->tables, err))
        return verifier;
    verifier_free(verifier);
    return NULL;
}

void verifier_free(Verifier *verifier)
{
    schema_diff_free(&verifier->schema);
    catch_up_free(&verifier->catch_up);
    admin_session_free(&verifier->session);
    arena_free(&verifier->arena);
    free(verifier);
}

const VerifyResult *verifier_result(const Verifier *verifier)
{
    return &verifier->result;
}

bool verify_result_is_equal(const VerifyResult *result)
{
    return (!result->schema || !result->schema->differences.count) &&
           verified_tables_count(result->tables, VERIFY_EQUAL) == result->tables.count;
}

json_t *verify_result_json(const VerifyResult *result)
{
    return json_pack("{sb sb so so? so}", "equal", verify_result_is_equal(result), "caught_up",
                     !result->stopped_stage, "tables", verified_tables_json(result->tables),
                     "schema", result->schema ? findings_json(result->schema) : NULL, "at_cutover",
                     carry_list_json(&result->carried));
}
