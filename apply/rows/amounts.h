/* Keeps the amount of money between databases whose locales give it different decimal places, and
 * between money and other types. Pure. */
#pragma once
#include "apply/rows/table.h"

/* Whether there can be anything to convert. */
static inline bool amounts_may_differ(const Table *table, const Lcr *lcr)
{
    return (lcr->money_shift || table->money_shift || table->nests_money) && !table->is_resolved;
}

/* Rewrites `old` and `new` as the target's columns must read them; a column that the target lacks
 * keeps its type. Refuses an amount that would be rounded, and then leaves `lcr` as it was. */
bool amounts_convert(const Table *table, Lcr *lcr, Arena *arena, Error *err);
