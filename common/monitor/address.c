#include "common/monitor/address.h"

#include "common/text.h"

#include <stdio.h>

bool address_parse(const char *text, Address *address, Error *err)
{
    const char *colon = strrchr(text, ':');
    size_t length = colon ? (size_t)(colon - text) : 0;
    bool is_bracketed = length > 2 && text[0] == '[' && text[length - 1] == ']';
    const char *host = text + is_bracketed;
    length -= is_bracketed ? 2 : 0;
    int64_t port;
    if (!colon || !text_to_integer(colon + 1, 1, UINT16_MAX, &port) ||
        length >= sizeof address->host ||
        strcspn(host, is_bracketed ? "[]/@ " : ":[]/@ ") < length) {
        error_set(err, ERROR_USAGE, "expected host:port");
        return FAIL_HINT(err, "Write 127.0.0.1:9187, or 0.0.0.0:9187 for every interface.");
    }
    snprintf(address->host, sizeof address->host, "%.*s", (int)length, host);
    snprintf(address->port, sizeof address->port, "%u", (unsigned)(uint16_t)port);
    return true;
}
