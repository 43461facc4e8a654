/* A running process's rules, and the ones that a SIGHUP brings in their place.
 * Thread: one at a time; `asked` may be set by any. */
#pragma once
#include "common/config/config.h"
#include "rules/rule_file.h"

#include <stdatomic.h>

typedef struct {
    const Config *config;
    atomic_bool *asked;
    RuleFile current;
    RuleFile next;
    bool has_next;
} Rulebook;

/* Holds new rules against a database. */
typedef bool RulebookCheck(void *context, const RuleFile *rules, Error *err);

/* Call rulebook_close() whether or not this succeeds. */
bool rulebook_open(Rulebook *book, const Config *config, Stage stage, atomic_bool *asked,
                   Error *err);
void rulebook_close(Rulebook *book);

static inline bool rulebook_is_asked(const Rulebook *book)
{
    return atomic_load_explicit(book->asked, memory_order_relaxed);
}

/* If asked to, reads the file again and sets `has_next`, or logs why the old rules stay. Fails only
 * if `check` could not be made, and then is still asked. */
bool rulebook_consider(Rulebook *book, RulebookCheck *check, void *context, Error *err);
/* Makes the next rules, if any, the current ones. Nothing may still point into those. */
void rulebook_turn(Rulebook *book);
