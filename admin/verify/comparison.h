/* Finds the keys whose rows differ between a table's expected and actual rows. Each server sums its
 * rows' hashes by chunk, and only the chunks that disagree are compared by key. Thread: the
 * verifier's. */
#pragma once

#include "admin/verify/candidate.h"
#include "admin/verify/verify_queries.h"

enum { COMPARISON_MAX_CANDIDATES = 100000 };

typedef struct {
    VerifyQueries *queries; /* Borrowed. */
    int64_t rows;           /* That the target should have. */
    int64_t kept;           /* Keys that only the target has, as the rules intend. */
    StateHistory history;
    Candidate *candidates;
    size_t count;
    size_t capacity;
    bool has_more; /* Further keys differ, beyond COMPARISON_MAX_CANDIDATES. */
    Arena arena;
} TableComparison;

TableComparison comparison_new(VerifyQueries *queries);
/* Frees what it has found, and leaves it ready for another scan. */
void comparison_reset(TableComparison *comparison);
/* Takes a snapshot of both sides at the same moment, so that they differ only by the lag. */
bool comparison_scan(TableComparison *comparison, Error *err);
/* Reads the open candidates again. The target must have caught up with the source's last reading.
 */
bool comparison_recheck(TableComparison *comparison, Error *err);
/* Reads the open candidates again at any time, and clears those whose sides have shown the same
 * state. The next comparison_recheck() must wait for the target to catch up with this reading. */
bool comparison_sample(TableComparison *comparison, Error *err);
size_t comparison_count(const TableComparison *comparison, CandidateVerdict verdict);
