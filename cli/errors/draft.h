/* Lets a person edit LCRs as JSON, in their own editor. */
#pragma once
#include "apply/errors/entries.h"

/* Sets each amendment's `after` and `skipped`. If the edited text is refused, its file is kept. */
bool draft_edit(Amendment *first, Arena *arena, Error *err);
