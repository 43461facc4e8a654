#include "apply/bind/recheck.h"

enum { CREDIT_PER_USE = 2 };

static uint64_t now(const RecheckList *list)
{
    return list->expiries + 1;
}

void recheck_expire(RecheckList *list)
{
    list->expiries++;
    list->next = list->newest;
    list->along = 0;
}

static void unlink_entry(RecheckList *list, const RecheckEntry *entry)
{
    if (list->next == entry)
        list->next = entry->older;
    if (entry->older)
        entry->older->newer = entry->newer;
    *(entry->newer ? &entry->newer->older : &list->newest) = entry->older;
    list->count--;
}

bool recheck_use(RecheckList *list, RecheckEntry *entry)
{
    if (entry->used_at == now(list))
        return false;
    if (entry->used_at)
        unlink_entry(list, entry);
    entry->used_at = now(list);
    entry->newer = NULL;
    entry->older = list->newest;
    if (list->newest)
        list->newest->newer = entry;
    list->newest = entry;
    list->count++;
    if (list->credit < CREDIT_PER_USE * list->count)
        list->credit += CREDIT_PER_USE;
    return true;
}

bool recheck_is_due(const RecheckList *list, const RecheckEntry *entry)
{
    return entry->checked_at != now(list);
}

size_t recheck_choose(RecheckList *list, RecheckEntry *entry, RecheckEntry *batch[RECHECK_MOST])
{
    size_t count = 0;
    batch[count++] = entry;
    for (; list->next && list->credit && count <= list->along; list->next = list->next->older) {
        if (list->next == entry || !recheck_is_due(list, list->next))
            continue;
        batch[count++] = list->next;
        list->credit--;
    }
    if (2 * list->along + 1 < RECHECK_MOST)
        list->along = 2 * list->along + 1;
    return count;
}

void recheck_note_checked(const RecheckList *list, RecheckEntry *entry)
{
    entry->checked_at = now(list);
}
