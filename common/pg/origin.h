/* The id of a database, which names it as the origin of changes. Capture and apply share it, with
 * the table in which apply marks its transactions for capture to see.
 *
 * Invariant: apply drops a change as its target's own only if that very database has published it.
 *
 * A copy of a database has the original's id. A restored dump or a copy of a template is recognized
 * by its OIDs, and generates a new id. A physical copy looks exactly like the original after a
 * restart or a promotion, and the only difference is which of them the original's streams continue
 * from. So an id is *claimed* for one run of the server: when it is generated, and by each capture
 * that continues a stream under it. A new stream generates a new id unless the claim is current,
 * and the database keeps the former ones. apply/read/loop_filter.h says what apply does without a
 * current claim.
 *
 * Rejected: telling servers apart by address and port, which depend on the route taken to them.
 *
 * Thread: the connection's. */
#pragma once
#include "common/monitor/metrics.h"
#include "common/pg/schema.h"

extern const SchemaPart ORIGIN_SCHEMA;

typedef struct {
    char text[16];
} DatabaseId;

typedef struct {
    bool exists;      /* The database, or one that it is a physical copy of, has had the id. */
    bool is_current;  /* It was claimed since the server started. */
    bool is_upgraded; /* Since the claim, by pg_upgrade. */
    bool is_promoted; /* Since the claim. */
} OriginClaim;

/* Installs the tables if need be, and generates an id if this database has none of its own.
 * `metrics` is as for schema_install(). */
bool origin_prepare(Pg *pg, Metrics *metrics, DatabaseId *id, Error *err);
/* Generates a new id, and keeps the claims to former ones. */
bool origin_regenerate(Pg *pg, DatabaseId *id, Error *err);
/* For a copy of a database: drops its claim to the original's id `former`, and generates a new id
 * if `*id` is that one. */
bool origin_disown(Pg *pg, const char *former, DatabaseId *id, Error *err);

bool origin_claim(Pg *pg, const char *id, Error *err);
bool origin_read_claim(Pg *pg, const char *id, OriginClaim *claim, Error *err);
