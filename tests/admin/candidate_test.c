#include "admin/verify/candidate.h"

#include <criterion/criterion.h>

static const RowState NONE = {0};
static const RowState A = {.digest = 1, .version = 10};
static const RowState B = {.digest = 2, .version = 20};
static const RowState A_AGAIN = {.digest = 1, .version = 30};
static const RowState B_AGAIN = {.digest = 2, .version = 40};

Test(candidate, a_target_that_has_caught_up_is_cleared_even_if_the_source_has_moved_on)
{
    cr_assert_eq(candidate_decide((KeyState){.source = A, .target = NONE},
                                  (KeyState){.source = A, .target = A_AGAIN}, true),
                 CANDIDATE_CLEARED);
    cr_assert_eq(candidate_decide((KeyState){.source = A, .target = NONE},
                                  (KeyState){.source = B, .target = A_AGAIN}, true),
                 CANDIDATE_CLEARED);
}

Test(candidate, an_unchanged_source_row_confirms_the_difference)
{
    cr_assert_eq(candidate_decide((KeyState){.source = A, .target = B},
                                  (KeyState){.source = A, .target = B_AGAIN}, true),
                 CANDIDATE_CONFIRMED);
    cr_assert_eq(candidate_decide((KeyState){.source = A, .target = NONE},
                                  (KeyState){.source = A, .target = NONE}, false),
                 CANDIDATE_CONFIRMED);
    cr_assert_eq(candidate_decide((KeyState){.source = NONE, .target = B},
                                  (KeyState){.source = NONE, .target = B}, true),
                 CANDIDATE_CONFIRMED);
}

Test(candidate, a_value_that_went_away_and_came_back_proves_nothing)
{
    cr_assert_eq(candidate_decide((KeyState){.source = A, .target = B},
                                  (KeyState){.source = A_AGAIN, .target = B_AGAIN}, true),
                 CANDIDATE_OPEN);
    cr_assert_eq(candidate_decide((KeyState){.source = NONE, .target = B},
                                  (KeyState){.source = NONE, .target = B_AGAIN}, true),
                 CANDIDATE_OPEN);
}

Test(candidate, a_row_that_the_rules_keep_is_cleared_once_the_source_has_deleted_it)
{
    RowState kept = {.digest = 2, .version = 20, .is_kept = true};
    cr_assert_eq(candidate_decide((KeyState){.source = A, .target = NONE},
                                  (KeyState){.source = NONE, .target = kept}, true),
                 CANDIDATE_CLEARED);
    cr_assert_eq(candidate_decide((KeyState){.source = A, .target = kept},
                                  (KeyState){.source = A, .target = kept}, true),
                 CANDIDATE_CONFIRMED);
}

Test(candidate, a_busy_row_is_equal_once_the_target_shows_an_earlier_state_of_the_same_key)
{
    StateHistory history = {0};
    RowState later = {.digest = 3, .version = 50};
    cr_assert_not(state_history_add(&history, 7, (KeyState){.source = A, .target = NONE}));
    cr_assert_not(state_history_add(&history, 7, (KeyState){.source = B, .target = NONE}));
    cr_assert_not(state_history_add(&history, 8, (KeyState){.source = later, .target = A}));
    cr_assert(state_history_add(&history, 7, (KeyState){.source = later, .target = A_AGAIN}));
    state_history_free(&history);
}
