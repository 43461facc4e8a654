/* Encodes in format 1: one message for each change, or several pieces for a large one. Its
 * functions are those of an Encoder (codec.h). A zeroed one is ready. Thread: its owner. */
#pragma once
#include "common/format/codec.h"
#include "common/format/lcr_json/piece.h"

typedef struct {
    Buffer text; /* Empty if there is no record. */
    size_t head_length;
    Position position;
    bool last;
} PendingRecord;

typedef enum { READY_NONE, READY_WHOLE, READY_SPLITTING, READY_TAKEN } ReadyState;

/* Its members are private. */
typedef struct {
    PendingRecord held;  /* It lacks its end, until it is known whether it is the last. */
    PendingRecord ready; /* It is complete, and waits for record_encoder_next(). */
    ReadyState state;    /* Of `ready`. */
    PieceSplitter splitter;
    Buffer piece;
} RecordEncoder;

void record_encoder_free(RecordEncoder *encoder);
size_t record_encoder_add(RecordEncoder *encoder, const Lcr *lcr);
/* Completes the change that was added last, if it is still held. */
void record_encoder_release(RecordEncoder *encoder, bool last);
bool record_encoder_next(RecordEncoder *encoder, size_t limit, EncodedMessage *out, Error *err);
