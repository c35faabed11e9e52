#!/usr/bin/env bash
# Start a scheduler: scheduler.sh [HOST [PORT]]
# HOST is this machine's name or address as the workers know it.
set -euo pipefail
host=${1:-127.0.0.1}
source "$(dirname "$0")/listen.sh"
exec dask scheduler --port "${2:-8786}" --no-dashboard "${listen[@]}"
