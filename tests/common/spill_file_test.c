#include "common/transport/local/spill_file.h"

#include <criterion/criterion.h>

static SpillFile *file;
static Buffer data;
static Error err;

static SpillPosition write_record(const char *text)
{
    SpillPosition end;
    cr_assert(spill_file_write(file, text, strlen(text), &end, &err));
    return end;
}

static const char *read_next(uint64_t generation)
{
    return spill_file_read(file, generation, &data, &err) ? buffer_string(&data) : err.message;
}

static void open_file(void)
{
    file = spill_file_new(&err);
    cr_assert_not_null(file);
    spill_file_begin_generation(file);
}

static void close_file(void)
{
    spill_file_free(file);
    buffer_free(&data);
}

TestSuite(spill_file, .init = open_file, .fini = close_file);

Test(spill_file, a_rewind_goes_back_to_the_first_record_that_is_not_released)
{
    uint64_t generation = spill_file_generation(file);
    SpillPosition after_one = write_record("one");
    write_record("two");
    cr_assert_str_eq(read_next(generation), "one");
    cr_assert_str_eq(read_next(generation), "two");
    cr_assert_str_empty(read_next(generation));
    cr_assert_eq(spill_file_unread_bytes(file), 0);
    spill_file_release(file, after_one);
    cr_assert_eq(spill_file_rewind(file), 1);
    cr_assert_str_eq(read_next(generation), "two");
}

Test(spill_file, a_reader_of_an_earlier_generation_gets_nothing_of_the_next)
{
    uint64_t first = spill_file_generation(file);
    write_record("old");
    spill_file_end_generation(file);
    cr_assert_eq(spill_file_generation(file), 0);
    spill_file_begin_generation(file);
    write_record("new");
    cr_assert_str_eq(read_next(first), "capture has started again");
    cr_assert_str_eq(read_next(spill_file_generation(file)), "new");
}

static const char *numbered_record(int number)
{
    static char text[700001];
    memset(text, 'a' + number % 26, sizeof text - 1);
    return text;
}

/* Each round writes more than memory holds, and releases only its first half. */
Test(spill_file, records_that_have_spilled_are_read_again_after_a_rewind)
{
    enum { ROUND = 60 };
    uint64_t generation = spill_file_generation(file);
    for (int first = 0; first < 3 * ROUND; first += ROUND) {
        SpillPosition middle = {0};
        for (int i = first; i < first + ROUND; i++) {
            SpillPosition end = write_record(numbered_record(i));
            middle = i < first + ROUND / 2 ? end : middle;
            cr_assert(strcmp(read_next(generation), numbered_record(i)) == 0, "record %d", i);
        }
        spill_file_release(file, middle);
        cr_assert_eq(spill_file_rewind(file), first + ROUND / 2);
        for (int i = first + ROUND / 2; i < first + ROUND; i++)
            cr_assert(strcmp(read_next(generation), numbered_record(i)) == 0, "record %d", i);
        cr_assert_str_empty(read_next(generation));
    }
}
