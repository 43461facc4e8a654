/* Finds the names of a relation's types and its NOT NULL columns, which readers get with each row.
 * sql/column_history_routines.sql has the design. Thread: that of the connection. */
#pragma once
#include "common/change/relation.h"
#include "common/pg/pg.h"

/* The event trigger emits a logical message with this prefix if a column's type may have another
 * name now. Any role could too, which would only cost a query. */
#define TYPE_RENAME_PREFIX "millrace.types"

/* Sets the relation's `column_types`, as they were at `lsn`, or as they are now if that is 0. Under
 * REPLICA IDENTITY FULL it also replaces the `key`, if DDL since `lsn` may have changed that. */
bool column_types_read(Pg *source, Relation *relation, uint64_t lsn, Arena *arena, Error *err);
/* Whether one of the relation's types can be renamed, which pgoutput does not announce. */
bool column_types_may_be_renamed(const Relation *relation);
/* Call it before a slot is created, and now and then while there are event triggers. */
bool column_types_maintain_history(Pg *source, Error *err);
