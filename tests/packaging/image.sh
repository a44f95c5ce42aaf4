#!/bin/sh
# Builds the Dockerfile and solves through the image, with no Docker engine and no registry.
# Run as root, with Debian's buildah and debootstrap. The base image is made here, from Debian's packages.
set -eu
cd "$(dirname "$0")/../.."

work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker
run_buildah() { buildah --root "$work_directory/store" --runroot "$work_directory/run" --storage-driver vfs "$@"; }

debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates,curl bookworm "$work_directory/root" >/dev/null
# pip inside the build trusts what this machine trusts.
cp /etc/ssl/certs/ca-certificates.crt "$work_directory/root/etc/ssl/certs/"
base=$(run_buildah from scratch)
run_buildah add --quiet "$base" "$work_directory/root" /
run_buildah config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin --env PIP_CERT=/etc/ssl/certs/ca-certificates.crt "$base"
run_buildah commit --quiet --rm "$base" localhost/base

# Debian's buildah neither sets TARGETARCH for a FROM line nor sees that a stage named through it is used.
run_buildah build --skip-unused-stages=false --build-arg TARGETARCH="$(dpkg --print-architecture)" \
    --build-arg BASE=localhost/base --tag localhost/bellwright .

port=$(python3 -c "import socket; print(socket.create_server(('127.0.0.1', 0)).getsockname()[1])")
health=$(run_buildah inspect --type image --format '{{index .Docker.Config.Healthcheck.Test 3}}' localhost/bellwright)
# shellcheck disable=SC2016 # expanded inside the container
run_buildah run --env BELLWRIGHT_HOST=127.0.0.1 --env BELLWRIGHT_PORT="$port" --env HEALTH="$health" \
    "$(run_buildah from localhost/bellwright)" sh -euc '
    test "$(id -u)" != 0
    compiled=$(find "$NUMBA_CACHE_DIR" -type f | wc -l)
    bellwright serve &
    server=$!
    trap "kill $server 2>/dev/null || true" EXIT
    for _ in $(seq 60); do python -c "$HEALTH" 2>/dev/null && break || sleep 0.5; done
    python -c "$HEALTH"
    curl -fsS "127.0.0.1:$BELLWRIGHT_PORT/solve?format=text" -d "{\"model\": {\"preset\": \"aima_gridworld\"}}"
    curl -fsS "127.0.0.1:$BELLWRIGHT_PORT/solve?format=png" -d "{\"model\": {\"preset\": \"gambler\"}}" -o /dev/null
    test "$(find "$NUMBA_CACHE_DIR" -type f | wc -l)" = "$compiled"
    kill -TERM "$server"
    wait "$server"'
echo "The image solves as a non-root user, compiles nothing when it starts, and stops cleanly on SIGTERM."
