#!/usr/bin/env bash
# Runs Airflow on loopback with both DAGs and three days of sample votes, until Ctrl-C.
# Everything is kept in AIRFLOW_HOME (./.airflow). AIRFLOW__API__PORT (8080) may be set.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
project=$(cd "$here/../.." && pwd)
if ! command -v airflow >/dev/null; then exec "$project/run" --with airflow,spark "$0"; fi

while IFS= read -r line; do
  case $line in '' | '#'*) ;; *) export "${line?}" ;; esac
done <"$here/airflow.env"
export AIRFLOW_HOME=${AIRFLOW_HOME:-$PWD/.airflow}
export AIRFLOW__API__PORT=${AIRFLOW__API__PORT:-8080}
export AIRFLOW__API__BASE_URL=http://127.0.0.1:$AIRFLOW__API__PORT
export AIRFLOW__CORE__DAGS_FOLDER=$project/pipelines/dags
export AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION=False
export AIRFLOW_VAR_FS_DISTRIBUTED_ROOT=$AIRFLOW_HOME/data

FS_DISTRIBUTED_START=$(python "$project/pipelines/examples/daily_votes.py" "$AIRFLOW_VAR_FS_DISTRIBUTED_ROOT/votes")
export FS_DISTRIBUTED_START
airflow db migrate
airflow connections import "$here/connections.yaml"

trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
# Not `airflow standalone`: its log servers listen on every interface.
airflow api-server &
airflow dag-processor &
airflow scheduler --skip-serve-logs &
echo "Open $AIRFLOW__API__BASE_URL as admin. The password is in $AIRFLOW_HOME/simple_auth_manager_passwords.json.generated"
wait
