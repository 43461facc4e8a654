#include "cli/input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { CHUNK_BYTES = 65536 };

bool input_read(Input *input, const char *path, const Halt *halt, Error *err)
{
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO;
    ssize_t count = fd < 0 ? -1 : 1;
    *input = (Input){path ? path : "standard input", .line = 1};
    while (count > 0 && halt_poll(halt, fd, POLLIN, -1, err)) {
        count = read(fd, buffer_reserve(&input->text, CHUNK_BYTES), CHUNK_BYTES);
        input->text.length += count > 0 ? (size_t)count : 0;
    }
    if (count < 0)
        error_set(err, ERROR_USAGE, "could not read %s: %s", input->name, strerror(errno));
    if (path && fd >= 0)
        close(fd);
    if (strncmp(buffer_string(&input->text), "\xEF\xBB\xBF", 3) == 0)
        input->taken = 3;
    return count == 0;
}

static void advance(Input *input, size_t length)
{
    for (; length; length--)
        input->line += input->text.data[input->taken++] == '\n';
}

bool input_next(Input *input, Arena *arena, Record *record, Enqueued *enqueued, Error *err)
{
    advance(input, strspn(input->text.data + input->taken, " \t\r\n"));
    size_t left = input->text.length - input->taken;
    *record = (Record){left ? input->text.data + input->taken : NULL, 0, input->line};
    int lines;
    if (!left)
        return true;
    if (!enqueued_measure(record->data, left, &record->length, &lines, err))
        return FAIL_CONTEXT(err, "%s:%d", input->name, input->line + lines - 1);
    if (!enqueued_parse(record->data, record->length, arena, enqueued, err))
        return FAIL_CONTEXT(err, "%s:%d", input->name, input->line);
    advance(input, record->length);
    return true;
}

void input_next_line(Input *input, Record *record)
{
    advance(input, strspn(input->text.data + input->taken, "\r\n"));
    size_t left = input->text.length - input->taken;
    const char *start = input->text.data + input->taken;
    const char *end = memchr(start, '\n', left);
    *record = (Record){left ? start : NULL, end ? (size_t)(end - start) : left, input->line};
    advance(input, record->length);
    record->length -= record->length && start[record->length - 1] == '\r';
}

void input_free(Input *input)
{
    buffer_free(&input->text);
}
