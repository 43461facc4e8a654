/* Decides which remembered facts about tables to check again after DDL. Any of them may have become
 * untrue, and each is checked before its next use. Pure.
 *
 * Checking them one at a time would cost a round trip for each table, and checking them all at once
 * would make each DDL statement cost as much as there are tables. So a check takes along the
 * entries that were used last, twice as many each time, and only as many as uses have paid for.
 *
 * Invariant: there are at most three checks for each use of an entry that follows DDL. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { RECHECK_MOST = 1024 };

/* The first member of what its owner remembers. Private, and zero at the start. */
typedef struct RecheckEntry {
    struct RecheckEntry *newer;
    struct RecheckEntry *older;
    uint64_t used_at; /* The list's `expiries` at that time, plus one. */
    uint64_t checked_at;
} RecheckEntry;

/* A zeroed one is empty. */
typedef struct {
    RecheckEntry *newest;
    RecheckEntry *next; /* Where the search for entries to take along goes on. */
    uint64_t expiries;
    size_t count;
    size_t along;  /* How many the next check may take along. */
    size_t credit; /* How many all further checks may. */
} RecheckList;

/* Makes every entry due. */
void recheck_expire(RecheckList *list);
/* Notes a use of the entry, and adds it if it is new. Returns whether that is the first use since
 * the last expiry. A new entry is due. */
bool recheck_use(RecheckList *list, RecheckEntry *entry);
bool recheck_is_due(const RecheckList *list, const RecheckEntry *entry);
/* Fills `batch` with `entry`, and other due entries to check with it. Returns their number. */
size_t recheck_choose(RecheckList *list, RecheckEntry *entry, RecheckEntry *batch[RECHECK_MOST]);
void recheck_note_checked(const RecheckList *list, RecheckEntry *entry);
