/* The findings of `check`, and three ways to print them. Thread: the main one. */
#pragma once

#include "common/pg/pg.h"

#include <jansson.h>

/* Starts with an empty array. */
typedef struct {
    json_t *findings;
    const char *place; /* Of those being added: rules, source, kafka or target. */
    int errors;
} Report;

/* `level` is error, advice or left_out. `hint` and `sql` may be empty. */
void report_add(Report *report, const char *level, const char *message, const char *hint,
                const char *sql);
void report_error(Report *report, const Error *err, const char *sql);
/* Adds the rows of a query that has those four columns. */
bool report_query(Report *report, Pg *pg, const char *sql, const char *const *args, Error *err);
/* Takes a value, and gives its text, as a parameter for such a query. */
const char *report_keep(json_t *value, Arena *arena);
void report_print(const Report *report);
void report_print_sql(const Report *report);
