/* Parses the replication envelope, and pgoutput's messages (protocol 1) inside it. Pure. */
#pragma once
#include "common/buffer.h"
#include "common/change/lcr.h"

typedef struct {
    const char *payload; /* A pgoutput message, or NULL in a keepalive. */
    size_t length;
    int64_t sent_us;     /* With a payload: by the source's clock, since 1970. */
    uint64_t sent_lsn;   /* Keepalive: every commit up to here has been sent. */
    bool reply_wanted;   /* Keepalive */
    uint64_t change_lsn; /* Where the change that the payload is made from starts in the WAL. */
} WalEnvelope;

/* The first byte of each message. */
typedef enum {
    PGOUTPUT_BEGIN = 'B',
    PGOUTPUT_COMMIT = 'C',
    PGOUTPUT_DELETE = 'D',
    PGOUTPUT_INSERT = 'I',
    PGOUTPUT_MESSAGE = 'M',
    PGOUTPUT_ORIGIN = 'O',
    PGOUTPUT_RELATION = 'R',
    PGOUTPUT_TRUNCATE = 'T',
    PGOUTPUT_UPDATE = 'U',
    PGOUTPUT_TYPE = 'Y',
} PgoutputKind;

typedef struct {
    Datum *datums; /* NULL if the message has no such row. */
    size_t count;
} PgoutputRow;

typedef struct {
    PgoutputKind kind;
    uint64_t lsn;    /* Begin: where the commit record starts. Commit: where it ends. */
    int64_t wall_us; /* Begin, commit */
    uint32_t xid;    /* Begin */
    uint32_t relid;  /* Insert, update, delete */
    PgoutputRow old;
    bool old_is_whole;
    PgoutputRow new;
    Relation relation; /* Its key is empty under FULL, where the message does not tell. */
    uint32_t *relids;  /* Truncate */
    size_t relid_count;
    const char *prefix; /* Message */
    Datum content;
} PgoutputMessage;

/* The results borrow from `data`. */
bool pgoutput_unwrap(const char *data, size_t length, WalEnvelope *envelope, Error *err);
bool pgoutput_parse(const char *data, size_t length, Arena *arena, PgoutputMessage *message,
                    Error *err);
/* The table that an insert or an update is about, at a glance; 0 for any other message. */
uint32_t pgoutput_written_table(const char *data, size_t length);

/* Writes the client's report that everything up to `lsn` is safe elsewhere. */
void pgoutput_write_feedback(Buffer *out, uint64_t lsn, int64_t wall_us, bool reply_wanted);
