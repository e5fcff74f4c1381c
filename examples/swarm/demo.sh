#!/usr/bin/env bash
# Starts etcd and three peers on this machine: north, east and south.
#   demo.sh [JOB SITE [FLAGS OF covey swarm]]
# All that it writes goes into a new folder under runs/. COVEY names the executable.
set -euo pipefail

here=$(dirname "$(realpath "$0")")
job=${1:-$here/job.yaml}
site=${2:-$here/site.yaml}
covey=${COVEY:-$(command -v covey || echo "$here/../../build/covey")}

fail() {
  printf 'error: %s\n hint: %s\n' "$1" "$2" >&2
  exit "${3:-2}"
}
command -v etcd > /dev/null || fail "etcd is not installed" "on Debian or Ubuntu, run: sudo apt-get install etcd-server"
command -v "$covey" > /dev/null || fail "there is no covey at $covey" "run make, or set COVEY"

# Not etcd's usual ports, since Debian's package starts a service on those.
free_port() {
  local port=$((20000 + RANDOM % 10000))
  while grep -qsi ":$(printf %04X $port) " /proc/net/tcp /proc/net/tcp6; do port=$((port + 1)); done
  echo $port
}
clients=http://127.0.0.1:$(free_port)
members=http://127.0.0.1:$(free_port)

mkdir -p runs
out=$(mktemp -d runs/swarm-XXXX)
trap 'kill $(jobs -p) 2> /dev/null || true; wait' EXIT

etcd --data-dir "$out/etcd" --listen-client-urls "$clients" --advertise-client-urls "$clients" \
  --listen-peer-urls "$members" --initial-advertise-peer-urls "$members" --initial-cluster "default=$members" \
  > "$out/etcd.log" 2>&1 &

"$covey" ca init "$out/ca" 2> /dev/null
peers=()
for name in north east south; do
  "$covey" ca issue "$out/ca" $name --out "$out/identities/$name" 2> /dev/null
  "$covey" swarm "$job" "$site" --identity "$out/identities/$name" --etcd "$clients" --listen 127.0.0.1:0 \
    --out "$out/$name" "${@:3}" > >(sed -u "s/^/$name: /") 2>&1 &
  peers+=($!)
done
for peer in "${peers[@]}"; do
  wait "$peer" || fail "a peer has failed" "see its lines above" 1
done
sha256sum "$out"/*/model.safetensors
