/* The templates of the message that is being written. Two rows have the same template if they
 * differ only in their headers and their values. A zeroed set is empty. Pure. */
#pragma once
#include "common/change/lcr.h"
#include "common/map.h"

/* Its members are private, but for `count`. */
typedef struct {
    size_t count;
    Map by_hash;
    const struct NumberedTemplate *latest;
    Arena arena;
} TemplateSet;

/* Returns the number of the row's template. If the set lacks that, it is added, as the last. */
size_t template_set_add(TemplateSet *set, const Lcr *row);
void template_set_clear(TemplateSet *set);
void template_set_free(TemplateSet *set);
