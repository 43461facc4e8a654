/* Refuses a row that the topic cannot carry, naming its table and column. Pure. */
#pragma once
#include "common/error.h"
#include "common/stream/lcr.h"

/* `text_bytes` is the length of its JSON, or 0 before that is written. */
bool vetting_check_size(const Lcr *lcr, size_t text_bytes, Error *err);
/* For a source that does not vouch for its encoding. */
bool vetting_check_text(const Lcr *lcr, Error *err);
