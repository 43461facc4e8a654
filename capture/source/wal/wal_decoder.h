/* Turns the pgoutput messages of a transaction into LCRs, and passes them to the rules. It caches
 * each table that a Relation message describes, with its policy. Thread: capture's. */
#pragma once
#include "capture/ddl/ddl_decoder.h"
#include "capture/source/change_source.h"
#include "capture/source/wal/spool.h"
#include "rules/policy.h"

/* Its members are private. */
typedef struct {
    Source *source;
    TableSync *sync;
    Publisher *publisher;
    DdlDecoder ddl_decoder;
    Map relations;            /* By relid. */
    uint64_t lsn;             /* Of the current message. */
    uint64_t visible_xid;     /* The last transaction that queries are known to see. */
    uint64_t type_renames;    /* So far. */
    uint64_t type_rename_scn; /* Of the last one. */
    bool has_sync_point;
    Globs message_prefixes;
    Policy message_policy;
    Arena arena;
    Arena scratch; /* For the current message. */
} WalDecoder;

/* Borrows `sync` and `publisher`. */
void wal_decoder_init(WalDecoder *decoder, TableSync *sync, Publisher *publisher);
void wal_decoder_free(WalDecoder *decoder);
/* Adds the message's LCRs, if it makes any, to the publisher's open transaction. */
SourceResult wal_decoder_accept(WalDecoder *decoder, SpoolMessage spooled, Error *err);
/* Whether a sync point (source/sync_point.h) has been decoded since the last call. */
bool wal_decoder_take_sync_point(WalDecoder *decoder);
