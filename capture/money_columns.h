/* Marks the values of an LCR that hold money. Where the source's money does not have two decimal
 * places, a reader needs that to tell an amount from text that only looks like one.
 * Thread: capture's. */
#pragma once
#include "common/pg/pg.h"
#include "common/stream/lcr.h"

/* A zeroed one is ready. */
typedef struct {
    Arena arena;
    Map layouts; /* By the type's OID. */
} MoneyColumns;

/* Takes every LCR in order. The marks last until the next call. */
bool money_columns_mark(MoneyColumns *known, Pg *source, Lcr *lcr, Error *err);
void money_columns_free(MoneyColumns *known);
