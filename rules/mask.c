#include "rules/mask.h"

#include "common/text.h"
#include "rules/condition/scalar.h"

#include <assert.h>
#include <inttypes.h>
#include <openssl/hmac.h>

bool mask_covers(const TransformStep *step, const char *column)
{
    return step->kind == TRANSFORM_MASK && lcr_names_include(step->columns, column);
}

bool mask_is_hmac(const TransformStep *mask)
{
    assert(mask->kind == TRANSFORM_MASK);
    return mask->key != NULL;
}

static const char *hmac_in_hex(const char *key, const LcrValue *value, Arena *arena)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    HMAC(EVP_sha256(), key, (int)strlen(key), (const unsigned char *)value->text, value->length,
         digest, &size);
    assert(size > 0);
    return text_hex(arena, "", digest, size);
}

/* Returns "true" or "false" for one of PostgreSQL's words for them, and otherwise NULL. */
static const char *boolean_meant(const char *text)
{
    Scalar truth;
    if (!scalar_read(SCALAR_BOOLEAN, text, strlen(text), &truth))
        return NULL;
    return truth.major ? "true" : "false";
}

/* Returns the text as PostgreSQL would print that integer, or NULL if it is none. */
static const char *integer_meant(const char *text, Arena *arena)
{
    int64_t size;
    bool is_negative = *text == '-';
    if (!text_to_integer(text + is_negative, 0, (int64_t)INT32_MAX + is_negative, &size))
        return NULL;
    return arena_format(arena, "%" PRId64, is_negative ? -size : size);
}

LcrValue mask_value(const TransformStep *mask, const LcrValue *value, const char *type,
                    Arena *arena)
{
    const char *text = mask->value;
    const char *typed = NULL;
    ValueKind kind = VALUE_NUMBER;
    if (mask_is_hmac(mask)) {
        text = value->text ? hmac_in_hex(mask->key, value, arena) : NULL;
    } else if (text && text_same(type, "boolean")) {
        /* The column keeps its type, so a constant must look like that type's other values. */
        typed = boolean_meant(text);
        kind = VALUE_BOOLEAN;
    } else if (text && (text_same(type, "integer") || text_same(type, "smallint"))) {
        typed = integer_meant(text, arena);
    }
    if (typed)
        return (LcrValue){
            .name = value->name, .text = typed, .length = strlen(typed), .kind = kind};
    return (LcrValue){.name = value->name,
                      .text = text,
                      .length = text ? strlen(text) : 0,
                      .kind = text ? VALUE_STRING : VALUE_NULL};
}
