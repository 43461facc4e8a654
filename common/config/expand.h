/* Expands ${VAR}, ${VAR:-default} and ${file:PATH} in a value; $${ stands for a plain ${. */
#pragma once
#include "common/arena.h"
#include "common/buffer.h"
#include "common/error.h"

/* Adds the result to `out`. A relative PATH starts from the folder of the file `named_in`. */
bool expand_value(const char *value, const char *named_in, Buffer *out, Error *err);
const char *expand_path(const char *path, const char *named_in, Arena *arena);
/* Adds a small file's content to `out`. */
bool expand_read_file(const char *path, Buffer *out, Error *err);
