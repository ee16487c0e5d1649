#!/usr/bin/env bash
# Builds chload, loads a week of orders into a local ClickHouse, replaces three days of it, and shows
# the result. The first run also installs the engine.
set -euo pipefail
cd "$(dirname "$0")"
db=$(mktemp -d)
trap 'rm -rf "$db"' EXIT
[ -n "${CHLOAD:-}" ] || cargo build --workspace --bin chload

chload() {
    echo "\$ chload $*"
    "${CHLOAD:-${CARGO_TARGET_DIR:-../target}/debug/chload}" "$@" --local "$db"
}

chload replace shop.orders orders.csv --partition-by 'day(day)' --all
chload replace shop.orders corrections.csv --from 2026-03-02 --to 2026-03-04
chload read shop.orders
