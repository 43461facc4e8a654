#include "common/log.h"

#include "common/clock.h"
#include "common/text.h"

#include <jansson.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

static const char ERASE_LINE[] = "\r\033[K";

static bool show_time;
static bool use_json;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char status[512]; /* Guarded by `lock`. */

void log_show_time(void)
{
    show_time = true;
}

void log_use_json(void)
{
    use_json = true;
}

bool log_has_terminal(void)
{
    const char *term = getenv("TERM");
    return !use_json && isatty(STDERR_FILENO) && !(term && strcmp(term, "dumb") == 0);
}

static void add_line(Buffer *out, const char *level, const char *text)
{
    if (!*text)
        return;
    if (show_time) {
        char now[CLOCK_TEXT_BYTES];
        clock_format(clock_wall_us(), now);
        buffer_format(out, "%.19sZ ", now);
    }
    buffer_format(out, "%s: ", level);
    text_add_printable(out, text);
    buffer_add_char(out, '\n');
}

static void set_field(json_t *object, const char *key, const char *text)
{
    Buffer safe = {0};
    text_add_printable(&safe, text);
    if (safe.length)
        json_object_set_new(object, key, json_string(buffer_string(&safe)));
    buffer_free(&safe);
}

static void add_message(Buffer *out, const char *level, const char *message, const Error *err)
{
    if (!use_json) {
        add_line(out, level, message);
        add_line(out, "DETAIL", err ? err->detail : "");
        add_line(out, "HINT", err ? err->hint : "");
        return;
    }
    char now[CLOCK_TEXT_BYTES];
    clock_format(clock_wall_us(), now);
    json_t *object = json_pack("{s:s, s:s}", "time", now, "level", level);
    set_field(object, "message", message);
    set_field(object, "detail", err ? err->detail : "");
    set_field(object, "hint", err ? err->hint : "");
    set_field(object, "sqlstate", err ? err->sqlstate : "");
    char *line = json_dumps(object, JSON_COMPACT);
    buffer_format(out, "%s\n", line ? line : "{}");
    free(line);
    json_decref(object);
}

/* Takes `lines`. One write keeps them together among other threads' lines. */
static void print(Buffer *lines)
{
    pthread_mutex_lock(&lock);
    fprintf(stderr, "%s%s%s", *status ? ERASE_LINE : "", buffer_string(lines), status);
    pthread_mutex_unlock(&lock);
    buffer_free(lines);
}

__attribute__((format(printf, 2, 0))) static void print_line(const char *level, const char *format,
                                                             va_list args)
{
    Buffer text = {0};
    Buffer line = {0};
    buffer_vformat(&text, format, args);
    add_message(&line, level, buffer_string(&text), NULL);
    buffer_free(&text);
    print(&line);
}

void log_info(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line("INFO", format, args);
    va_end(args);
}

void log_warning(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line("WARNING", format, args);
    va_end(args);
}

void log_error(const char *level, const Error *err)
{
    Buffer lines = {0};
    add_message(&lines, level, err->message, err);
    print(&lines);
}

void log_status(const char *text)
{
    /* A line that wrapped could not be erased. */
    struct winsize window = {0};
    size_t width =
        ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : 80;
    Buffer line = {0};
    text_add_printable(&line, text);
    int length = (int)text_cut(buffer_string(&line), line.length, width - 1);

    pthread_mutex_lock(&lock);
    if (*status || length) {
        snprintf(status, sizeof status, "%.*s", length, line.data);
        fprintf(stderr, "%s%s", ERASE_LINE, status);
    }
    pthread_mutex_unlock(&lock);
    buffer_free(&line);
}
