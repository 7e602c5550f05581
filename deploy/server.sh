#!/usr/bin/env bash
# A lasting Prefect server on loopback, behind a password, with the deployments of prefect.yaml.
#
#   deploy/server.sh FOLDER [PORT]     in tmux, say, with ebm-tomography's environment active
#   source FOLDER/client.env           in each shell whose commands should report to it
#
# FOLDER keeps the database, so it belongs on a local disk: SQLite is not safe on NFS.
set -euo pipefail
deployments=$(dirname "$(realpath "$0")")/prefect.yaml
folder=${1:?usage: server.sh FOLDER [PORT]}
port=${2:-4200}
mkdir -p "$folder"
cd "$folder"

(
  umask 077
  [ -s password ] || python -c 'import secrets; print("ebm:" + secrets.token_urlsafe(24))' >password
  cat >client.env <<ENV
export PREFECT_API_URL=http://127.0.0.1:$port/api
export PREFECT_API_AUTH_STRING=$(cat password)
export no_proxy=127.0.0.1\${no_proxy:+,\$no_proxy}
export DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false
ENV
  mkdir -p prefect
)
source client.env
export PREFECT_HOME=$PWD/prefect
cd "$PREFECT_HOME" # Prefect imports from its working folder first.
set -m # Otherwise background jobs ignore the signal with which the worker stops itself.
stop() {
  trap '' HUP INT TERM
  for job in ${worker-} ${server-}; do kill "$job" && wait "$job" || true; done
}
trap stop EXIT

PREFECT_SERVER_API_AUTH_STRING=$PREFECT_API_AUTH_STRING \
  PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS=http://127.0.0.1:$port \
  PREFECT_SERVER_UI_API_URL=/api \
  PREFECT_SERVER_UI_STATIC_DIRECTORY=$PREFECT_HOME/ui \
  PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT=false \
  PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE=500 \
  PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL=1 \
  prefect server start --host 127.0.0.1 --port "$port" &
server=$!
until (: </dev/tcp/127.0.0.1/"$port") 2>/dev/null; do
  kill -0 "$server"
  sleep 0.5
done

prefect work-pool create ebm-tomography --type process --overwrite
prefect --no-prompt deploy --all --prefect-file "$deployments"
prefect worker start --pool ebm-tomography &
worker=$!
wait -n
