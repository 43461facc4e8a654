/* Finds and rewrites money inside a value's text. Pure.
 *
 * PostgreSQL stores money as a count of the locale's smallest unit, and Millrace's sessions print
 * that count with two decimal places. So in a database that counts in yen, "$12.34" is 1,234.
 *
 * A layout says where a type's text holds money:
 *   $  money      #  a number      _  anything else      ?  not known
 *   {L}  an array of L      [L]  a range of L      <L>  a multirange of L      (L,L)  a composite
 */
#pragma once
#include "common/arena.h"
#include "common/buffer.h"

#include <stdbool.h>

/* Adds what is to stand in the place of `text`, where the layout has a $ or a # at `part`. */
typedef bool MoneyRewrite(void *context, const char *part, const char *text, Buffer *out);

/* Returns the text with those parts rewritten. Returns NULL if it is not of that layout, or if
 * `rewrite` fails. Without `rewrite`, it only checks the layout. */
const char *money_rewrite(const char *text, const char *layout, MoneyRewrite *rewrite,
                          void *context, Arena *arena);

/* Whether the text is money as PostgreSQL prints it, such as -$1,234.50. */
bool money_is_printed(const char *text);
/* Both take money or a plain decimal number, and multiply it by ten to the power of `shift`. The
 * first adds it as a number, and the second as money. They fail on any other text, and the second
 * also if the product has more than two decimal places. */
bool money_add_number(Buffer *out, const char *text, int shift);
bool money_add_printed(Buffer *out, const char *text, int shift);
