/* The statements that turn a table, as the source defines it, into the tables that the rules
 * send its rows to. Pure. */
#pragma once

#include "admin/schema_diff/entry.h"

/* Both append them to `statements`, in `arena`. `text_columns` need no other type for an HMAC. */
void mapping_ddl_for_table(const TableMapping *mapping, LcrNames text_columns, LcrNames *statements,
                           Arena *arena);
/* Drops what the dump has created on columns that are masked by HMAC, and that would keep them from
 * becoming text or would refuse their values. These must run before those of any table. */
void mapping_ddl_for_hashed_columns(const Catalog *source, const Catalog *target,
                                    LcrNames *statements, Arena *arena);
