#!/bin/sh
# Installs the last commit outside the checkout, from a wheel and from a git URL, and solves and serves with each.
set -eu
checkout=$(cd "$(dirname "$0")/../.." && pwd)
temporary_directory=$(mktemp -d)
server=
trap 'test -z "$server" || kill "$server"; rm -rf "$temporary_directory"' EXIT
cd "$temporary_directory"
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1

check_installation() {
    environment/bin/bellwright solve forest --format text | grep -q 74.6496
    environment/bin/bellwright serve --port 0 --data-dir data 2>log &
    server=$!
    until grep -q '"Ready"' log; do kill -0 "$server" && sleep 0.2; done
    url=$(sed -n 's/.*"url":"\([^"]*\)".*/\1/p' log)
    curl -fsS "$url/solve?format=text" -d '{"preset": "forest"}' | grep -q 74.6496
    curl -fsS "$url/solve?format=png" -d '{"preset": "gambler"}' -o /dev/null
    curl -fsS "$url/jobs" -d '{"preset": "forest"}' | grep -q queued
    for page in / /docs; do
        links=$(curl -fsS "$url$page" | grep -oE '(src|href)="[^"#:]+"' | cut -d '"' -f 2)
        test -n "$links"
        for link in $links; do curl -fsS "$url/${link#/}" -o /dev/null; done
    done
    kill "$server"
    wait "$server"
    server=
    echo "Installed from $1, it solves and serves."
}

"${PYTHON:-python3}" -m venv environment
git clone --quiet "$checkout" source
environment/bin/pip wheel --no-deps --wheel-dir wheels ./source
rm -rf source
environment/bin/pip install wheels/*.whl
check_installation "a wheel"

environment/bin/pip uninstall --yes bellwright
environment/bin/pip install "git+file://$checkout"
check_installation "a git URL"
