#!/usr/bin/env bash
# A scheduler and workers on loopback, until Ctrl-C. Use it with: --scheduler tcp://127.0.0.1:8786
set -euo pipefail

port=${DASK_PORT:-8786}
DASK_CONFIG=$(cd "$(dirname "$0")" && pwd)/dask.yaml
export DASK_CONFIG
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT

dask scheduler --host 127.0.0.1 --port "$port" --no-dashboard --dashboard-address 127.0.0.1:0 &
# One thread a process, because row-wise labeling functions hold the GIL. "auto" shares the memory out evenly.
dask worker "tcp://127.0.0.1:$port" --host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 \
  --nworkers "${DASK_WORKERS:-$(getconf _NPROCESSORS_ONLN)}" --nthreads 1 --memory-limit auto &
wait
