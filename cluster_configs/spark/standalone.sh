#!/usr/bin/env bash
# Starts or stops a Spark master and one worker on loopback: standalone.sh start|stop
# SPARK_MASTER_PORT (7077) and SPARK_RUN_DIR (./.spark-standalone, for logs and process ids) may be set.
set -euo pipefail

port=${SPARK_MASTER_PORT:-7077}
run_dir=${SPARK_RUN_DIR:-.spark-standalone}
export SPARK_LOCAL_IP=127.0.0.1
# Spark 4 would otherwise open a REST port that runs whatever is sent to it.
export SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false"

# A process id may have been reused since it was written down.
is_running() { [ -f "$run_dir/$1.pid" ] && ps -ww -o args= -p "$(cat "$run_dir/$1.pid")" | grep -qi "spark.deploy.$1"; }

launch() {
  local role=$1
  shift
  spark-class "$@" --host 127.0.0.1 --webui-port 0 >"$run_dir/$role.log" 2>&1 </dev/null &
  echo $! >"$run_dir/$role.pid"
}

stop() {
  for role in worker master; do
    if is_running $role; then kill "$(cat "$run_dir/$role.pid")"; fi
    while is_running $role; do sleep 0.2; done
    rm -f "$run_dir/$role.pid"
  done
}

start() {
  if is_running master; then echo "A master from $run_dir is running. Stop it first." >&2; exit 1; fi
  mkdir -p "$run_dir"
  launch master org.apache.spark.deploy.master.Master --port "$port"
  for _ in $(seq 300); do
    if (exec 3<>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; then
      launch worker org.apache.spark.deploy.worker.Worker "spark://127.0.0.1:$port" --work-dir "$run_dir/work"
      echo "spark://127.0.0.1:$port"
      return
    fi
    sleep 0.2
  done
  stop
  echo "The master did not start. See $run_dir/master.log." >&2
  exit 1
}

case "${1:-}" in
  start | stop) "$1" ;;
  *) echo "usage: $0 start|stop" >&2; exit 2 ;;
esac
