/* Takes the topic's records through the sequencer and the rules, to the assembler and the routed
 * topics. Thread: the reader. */
#pragma once
#include "apply/read/assembler.h"
#include "apply/read/loop_filter.h"
#include "apply/read/route_producer.h"
#include "apply/read/rule_filter.h"
#include "apply/session.h"

typedef enum {
    READ_CONTINUE, /* The record is used up. */
    /* A transaction with DDL has ended. What follows must be bound to the new definitions, so wait
     * until the target has committed it, and then go on with the same record. */
    READ_AWAIT_DDL,
    READ_STOP, /* The round must end after what has been read. `end` says how. */
    READ_FAILED,
} ReadResult;

typedef struct {
    const ApplyRound *round; /* Borrowed. */
    Assembler *assembler;    /* Borrowed. */
    RuleFilter *rule_filter;
    Sequencer *sequencer;         /* Owned. It starts at the watermark. */
    Decoder *decoder;             /* It advances `sequencer`. */
    RouteProducer route_producer; /* Flush it before the coordinator gets a transaction. */
    LoopFilter loop_filter;
    Record record; /* The open one. Its data is borrowed. */
    Arena scratch;
    bool has_stream;
    bool is_applied; /* The current transaction is in an applied range above the watermark. */
    bool is_own;     /* The current transaction has passed through the target before. */
    int64_t txns_left;
    int64_t ignored; /* Transactions that were applied already, since the reader cleared this. */
    int64_t changes; /* That it has read. */
    char last_time[CLOCK_TEXT_BYTES]; /* Of the last transaction that has begun. */
    uint64_t upstream;                /* For upstream_note(). */
    SessionEnd end;                   /* Set with READ_STOP. */
} RecordReader;

RecordReader record_reader_new(const ApplyRound *round, Assembler *assembler);
void record_reader_free(RecordReader *reader);
/* Also takes a record without data, which may say where the topic ends. */
void record_reader_open(RecordReader *reader, const Record *record);
/* Reads on in the open record. */
ReadResult record_reader_run(RecordReader *reader, Error *err);
/* If `err` is about a gap in the stream, adds how to recover. */
void record_reader_hint_gap(const RecordReader *reader, Error *err);
