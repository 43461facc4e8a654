/* The parser of a logged row: what it gives must lie within the text. */
#include "snapshot/record.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    RecordField fields[4];
    for (size_t count = 0; count <= 4; count++) {
        char *text = strndup((const char *)data, size);
        const char *end = text + strlen(text);
        bool ok = record_split(text, fields, count);
        for (size_t i = 0; ok && i < count; i++)
            assert(!fields[i].text ||
                   (fields[i].text > text && fields[i].text + fields[i].length < end));
        free(text);
    }
    return 0;
}
