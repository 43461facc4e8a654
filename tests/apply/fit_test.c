#include "apply/rows/fit.h"
#include "common/memory.h"

#include <criterion/criterion.h>

Test(fit, only_what_would_be_lost_is_refused)
{
    static const struct {
        Fit fit;
        int limit;
        const char *fits;
        const char *does_not;
    } cases[] = {
        {FIT_PLACES, 2, "-19.9000", "19.901"},
        {FIT_PLACES, 2, "1.2345e+02", "1e-03"},
        {FIT_PLACES, 2, "NaN", "{1.5,2.555}"},
        {FIT_PLACES, -2, "1200.0", "1250"},
        {FIT_PLACES, -2, "0", "1"},
        {FIT_PLACES, 0, "2026-12-25 05:04:57+00", "2026-12-25 05:04:57.5+00"},
        {FIT_DIGITS, 9, "0.000123456789", "0.1234567891"},
        {FIT_DIGITS, 17, "-1.2345678901234567e+300", "123456789012345678"},
        {FIT_CHARACTERS, 3, "é  ", "é   "},
        {FIT_BYTES, 3, "abc", "abé"},
        {FIT_DATE, 0, "2026-12-25 00:00:00+00", "2026-12-25 00:00:00.5"},
        {FIT_DATE, 0, "0044-03-15 BC", "2026-12-25 10:00:00"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Column column = {"c", .stored_type = "t", .fit = cases[i].fit, .fit_limit = cases[i].limit};
        Error err;
        cr_expect(fit_check(&column, cases[i].fits, &err), "%s", err.message);
        cr_expect_not(fit_check(&column, cases[i].does_not, &err), "accepted %s",
                      cases[i].does_not);
    }
}
