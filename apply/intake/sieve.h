/* Passes each LCR through the apply rules, and says what is to be executed and what routed.
 * It does no I/O but to warn. Thread: its owner. */
#pragma once

#include "rules/policy.h"
#include "rules/route.h"

typedef struct Sieve Sieve;

/* Both lists borrow from the LCR. */
typedef struct {
    const Rule *rule; /* The one that decided, or NULL. Of a truncate, for its last table. */
    Product *executed;
    Parcel *routed;
} Sifted;

/* Borrows the rules. */
Sieve *sieve_new(const RuleFile *rules);
void sieve_free(Sieve *sieve);
bool sieve_sift(Sieve *sieve, const Lcr *lcr, Arena *arena, Sifted *sifted, Error *err);
/* Whether a table's copy has begun and not ended, so that new rules must wait. */
bool sieve_is_in_copy(const Sieve *sieve);
