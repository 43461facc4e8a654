/* What the "rules" commands share: both rule files, and the tables that reach each. */
#pragma once

#include "cli/command.h"
#include "common/pg/outline.h"
#include "rules/rule_file.h"

/* Their first options. */
enum { FOLIO_JSON, FOLIO_STAGE, FOLIO_FILE, FOLIO_OFFLINE, FOLIO_OWN };
#define FOLIO_OPTIONS                                                                              \
    [FOLIO_JSON] = {"json", 0, NULL, "print JSON"},                                                \
    [FOLIO_STAGE] = {"stage", 0, "STAGE", "only the rules of capture, or of apply"},               \
    [FOLIO_FILE] = {"file", 'f', "FILE", "this rule file instead; apply's unless --stage says"},   \
    [FOLIO_OFFLINE] = {"offline", 0, NULL, "ask no database"}

enum { STAGES = STAGE_APPLY + 1 };
extern const char *const STAGE_NAMES[STAGES];

typedef struct {
    const Invocation *invocation;
    Config config; /* The invocation's, with --file in it. */
    Arena arena;
    Halt halt;
    bool wanted[STAGES];
    RuleFile files[STAGES];
} Folio;

/* Loads nothing yet. `path` may stand in for --file. Call folio_close() in any case. */
bool folio_open(Folio *folio, const Invocation *invocation, const char *path, Error *err);
void folio_close(Folio *folio);
bool folio_load(Folio *folio, Stage stage, Error *err);
/* Connects, and lists the tables. If there is no database at hand, says why and returns false. */
bool folio_ask(Folio *folio, const char *conninfo, const char *role, Pg *pg, Outlines *tables);
/* The tables as the capture rules pass them on. */
Outlines folio_published(Folio *folio, Outlines tables);
