#include "capture/ddl/missed_ddl.h"

bool missed_ddl_note(Pg *source, Error *err)
{
    if (pg_run(source, "SELECT millrace.record_rebuilt_indexes()", NULL, err))
        return true;
    return FAIL_CONTEXT(err, "could not look for rebuilt indexes on the source");
}
