#include "capture/source/wal/spool.h"

#include <criterion/criterion.h>
#include <stdlib.h>

static char message[SPOOL_MEMORY_BYTES / 4];

/* Alternates large and small messages, each filled with its number. */
static size_t length_of(int number)
{
    return number % 2 ? 3 : sizeof message;
}

Test(spool, messages_keep_their_order_across_memory_and_file)
{
    Spool spool = {0};
    Error err;
    for (int count = 2; count <= 20; count += 9) {
        for (int i = 0; i < count; i++)
            cr_assert(spool_add(&spool,
                                (SpoolMessage){.data = memset(message, i, length_of(i)),
                                               .length = length_of(i),
                                               .lsn = 100 + (unsigned)i},
                                &err));
        cr_assert_eq(spool.file != NULL, count > 2);
        cr_assert_leq(spool.memory.length, SPOOL_MEMORY_BYTES + 100);
        SpoolMessage taken;
        for (int i = 0; i < count; i++) {
            cr_assert(spool_take(&spool, &taken, &err));
            cr_assert(taken.length == length_of(i) && taken.lsn == 100 + (unsigned)i &&
                          taken.data[0] == i && taken.data[taken.length - 1] == i,
                      "message %d", i);
        }
        cr_assert(spool_take(&spool, &taken, &err) && !taken.data);
    }
    spool_free(&spool);
}

Test(spool, an_unusable_folder_is_named)
{
    Spool spool = {0};
    Error err;
    setenv("TMPDIR", "/no/such", true);
    while (spool_add(&spool, (SpoolMessage){.data = message, .length = sizeof message}, &err))
        cr_assert_null(spool.file);
    cr_assert_str_eq(err.message, "could not keep a large transaction in a temporary file under "
                                  "\"/no/such\": No such file or directory");
    spool_free(&spool);
}
