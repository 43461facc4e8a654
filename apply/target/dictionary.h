/* Turns each LCR into a change to the target, loading tables as they first appear and following the
 * state of their copies. Thread: the reader. */
#pragma once
#include "apply/txn.h"
#include "common/pg/pg.h"

typedef struct Dictionary Dictionary;

/* Borrows both. */
Dictionary *dictionary_new(Pg *catalog, const char *apply);
/* Ends every Table and Shape, so the servers must have stopped. */
void dictionary_free(Dictionary *dictionary);
/* Whether it has grown so that it had better be built anew. */
bool dictionary_is_bloated(const Dictionary *dictionary);

/* Adds the LCR's change, if it makes one, to `txn`. */
bool dictionary_translate(Dictionary *dictionary, const Lcr *lcr, Txn *txn, Error *err);
