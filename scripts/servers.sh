#!/bin/sh
# Prints real servers for WANE_SERVERS: Debian's Redis, and conda-forge's Redis and Valkey. Installs
# those that are missing, the last two into build/servers. None is started.
set -eu
cd "$(dirname "$0")/.."

if ! command -v micromamba >/dev/null; then
    echo "Please install micromamba, or list your own servers: make interchange WANE_SERVERS=/path/redis-server" >&2
    exit 1
fi
scripts/require.sh redis-server >&2
servers=$(command -v redis-server)
# Each in a folder of its own, because Valkey's package has Redis's program names too.
for package in redis-server valkey-server; do
    folder=$PWD/build/servers/$package
    [ -x "$folder/bin/$package" ] ||
        micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$package" >&2
    servers=$servers:$folder/bin/$package
done
echo "$servers"
