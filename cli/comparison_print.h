/* Prints what verify, cutover and copy-schema have compared. Thread: the main one. */
#pragma once

#include "admin/schema_diff/difference.h"
#include "admin/verify/row_verifier.h"
#include "cli/command.h"

#define JOBS_OPTION                                                                                \
    {                                                                                              \
        .name = "jobs", .letter = 'j', .value = "N",                                               \
        .help = "compare up to N tables at once (default: 4)"                                      \
    }

/* Prints a table's result and its differing keys. */
void comparison_print_table(const VerifiedTable *table);
/* Prints the differences, and the script that fixes them. */
void comparison_print_differences(const SchemaFindings *findings);
/* Prints the differences that fail nothing. */
void comparison_print_tolerated(const SchemaFindings *findings);
/* Returns the first difference and how many more there are, for a closing message. */
const char *comparison_describe_schema(const SchemaFindings *findings, Arena *arena);
/* The same for the tables that are not equal. Returns NULL if all are. */
const char *comparison_describe_rows(VerifiedTables tables, Arena *arena);
/* Reads --jobs. */
bool comparison_read_jobs(const Invocation *invocation, RowVerifyOptions *options, Error *err);
