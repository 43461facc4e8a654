#include "tests/support/rules.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <unistd.h>

const char *rules_load(RuleFile *file, const char *text, Error *err)
{
    char path[] = "/tmp/millrace-rules-XXXXXX";
    int fd = mkstemp(path);
    cr_assert(fd >= 0 && write(fd, text, strlen(text)) == (ssize_t)strlen(text) && close(fd) == 0);
    rule_file_free(file);
    bool ok = rule_file_load(file, path, STAGE_APPLY, true, err);
    unlink(path);
    return ok ? "ok" : err->message + sizeof path;
}
