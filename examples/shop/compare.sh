#!/usr/bin/env bash
# Runs the script named by $1 on $SOURCE_URL and $TARGET_URL, and fails unless they print the same.
set -euo pipefail

source=$(psql -XqAt -v ON_ERROR_STOP=1 -f "$1" "$SOURCE_URL")
target=$(psql -XqAt -v ON_ERROR_STOP=1 -f "$1" "$TARGET_URL")
printf 'Source (table, rows, checksum):\n%s\n\nTarget:\n%s\n\n' "$source" "$target"
if [[ $source != "$target" ]]; then
    echo "The two sides differ."
    exit 1
fi
echo "Both sides are equal."
