/* What the libFuzzer targets share. A broken expectation is an assertion. */
#pragma once
#include <assert.h>
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
