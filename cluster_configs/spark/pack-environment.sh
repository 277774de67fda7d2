#!/usr/bin/env bash
# Packs this project and its compiled dependencies for executors that lack them: pack-environment.sh [ARCHIVE]
# Run it on the executors' kind of machine. They need the same Python at the same path; Spark brings pyspark.
set -euo pipefail

archive=${1:-environment.tar.gz}
project=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python3 -m venv "$work/environment"
"$work/environment/bin/pip" install --quiet --no-compile --constraint "$project/constraints.txt" "$project" venv-pack setuptools
"$work/environment/bin/venv-pack" --quiet --prefix "$work/environment" --compress-level 1 --output "$archive"
echo "$archive"
