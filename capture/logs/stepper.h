/* The Tap on snapshot logs. A step is all that one transaction snapshot sees and the one before did
 * not, and travels as one transaction. */
#pragma once

#include "capture/publisher.h"
#include "capture/roster.h"
#include "capture/tap.h"

/* Borrows all three. It connects when first run. */
Tap *stepper_new(Source *source, Roster *roster, Publisher *publisher);
