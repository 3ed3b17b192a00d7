# shellcheck shell=bash
# Sets POSTGRES_BIN to the folder of PostgreSQL's server programs, installing Debian's where there is none.
# The server refuses to run as root, and another user can't reach a cache folder in root's home, so it isn't conda-forge's.

newest_postgres() {
    { compgen -G '/usr/lib/postgresql/*/bin/initdb' || true; } | sort --version-sort | tail -n 1 | xargs -r dirname
}

POSTGRES_BIN=${POSTGRES_BIN:-$(newest_postgres)}
if [ -z "$POSTGRES_BIN" ]; then
    if [ "$EUID" -ne 0 ] || ! command -v apt-get >/dev/null; then
        echo "Install PostgreSQL's server, or set POSTGRES_BIN to the folder that holds initdb." >&2
        exit 1
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends postgresql >&2
    POSTGRES_BIN=$(newest_postgres)
fi
export POSTGRES_BIN
