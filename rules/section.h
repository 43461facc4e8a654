/* What the readers of a rule file's sections share. */
#pragma once
#include "common/config/setting.h"
#include "rules/rule_file.h"

SettingReader section_columns;      /* LcrNames, from one name or a list. */
SettingReader section_table;        /* TablePattern */
SettingReader section_resolvers;    /* Resolver *, for the ConflictKind in the setting's `min`. */
SettingReader section_value_links;  /* Link *, added to the list. */
SettingReader section_object_links; /* The same. */

/* A table without a schema is in "public". */
bool section_parse_table(const char *text, Arena *arena, TablePattern *pattern, Error *err);
