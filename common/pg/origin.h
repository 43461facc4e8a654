/* The id of a database, which names it as the origin of changes. Capture and apply share it, with
 * the table in which apply marks its transactions for capture to see. */
#pragma once
#include "common/pg/pg.h"

typedef struct {
    char text[16];
} DatabaseId;

/* Installs those tables if need be, and draws the id if this database has none of its own. */
bool origin_prepare(Pg *pg, DatabaseId *id, Error *err);
/* For a database that was cloned with another's id. */
bool origin_redraw(Pg *pg, DatabaseId *id, Error *err);
