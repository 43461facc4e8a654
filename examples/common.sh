# shellcheck shell=bash
# What the examples share. They need millrace on the PATH, KAFKA_BROKERS, and libpq's PGHOST and
# PGPORT for a scratch server with wal_level = logical.
set -euo pipefail
cd "$(dirname "$0")"

databases=()
processes=()

# sql DATABASE [PSQL_OPTION...]
sql() {
    psql -X -q -v ON_ERROR_STOP=1 -d "$@"
}

# database NAME [PSQL_OPTION...]
database() {
    sql postgres -c "CREATE DATABASE $1"
    databases+=("$1")
    sql "$@"
}

# start CONFIG: its capture and its apply.
start() {
    millrace capture -c "$1" &
    processes+=($!)
    millrace apply -c "$1" &
    processes+=($!)
}

catch_up() {
    millrace wait --timeout 120 -c "$1" >&2
}

clean_up() {
    kill "${processes[@]}" 2>/dev/null || true
    wait
    for name in "${databases[@]}"; do
        # A slot is released a moment after its capture has gone.
        for _ in {1..50}; do
            sql postgres -c "DROP DATABASE $name WITH (FORCE)" 2>/dev/null && break
            sleep 0.1
        done
    done
}
trap clean_up EXIT
