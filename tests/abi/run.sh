#!/bin/bash
# The ABI against its baseline, and proof that the comparison catches each kind of break.
# `tests/abi/run.sh STEP...` runs only those steps.
set -euo pipefail
cd "$(dirname "$0")/../.."
. scripts/steps.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
library=build/lib/libwane.so

step_baseline() {
    make abi-check
}

step_first_header() {
    cc -std=c99 -Wall -Wextra -Wpedantic -Werror -Itests/abi/first -o "$work/first" \
        tests/abi/first/program.c -Lbuild/lib -lwane
    LD_LIBRARY_PATH=build/lib "$work/first"
}

# Checks a copy of the header that a sed script has edited, against a library (today's by default).
check_edited() {
    sed -E "$1" include/wane.h >"$work/wane.h"
    scripts/abi.sh check "$work/wane.h" "${2:-$library}" tests/abi/baseline.txt
}

# Builds a library that exports today's names after a sed script has edited the list.
library_with() {
    nm -D --defined-only "$library" | awk '{ print $3 }' | sed -E "$1" |
        sed 's/.*/void &(void) {}/' | cc -shared -fPIC -x c -o "$work/edited.so" -
}

step_breaks_fail() {
    fails_with "function wane_select" check_edited '/wane_select\(/s/uint32_t/uint64_t/'
    fails_with "function wane_close" check_edited 's/^void wane_close/int wane_close/'
    fails_with "typedef wane_status" check_edited 's/int32_t wane_status/int64_t wane_status/'
    fails_with "constant WANE_NX" check_edited 's/(define WANE_NX) .*/\1 512/'
    fails_with "constant WANE_XX" check_edited '/define WANE_XX /d'
    fails_with "macro WANE_JITTER" check_edited 's/(define WANE_JITTER\(percent\)) /\1 1 + /'
    fails_with "typedef wane_destroy_fn" check_edited 's/void (\(\*wane_destroy_fn)/int \1/'

    library_with '/^wane_close$/d'
    fails_with "function wane_close" check_edited '/^void wane_close/d' "$work/edited.so"
    fails_with "Declared but not exported" check_edited '' "$work/edited.so"
    library_with '1i mi_malloc'
    fails_with "Exported but not declared" check_edited '' "$work/edited.so"
}

step_additions_pass() {
    library_with '1i wane_added'
    check_edited 's/^void wane_close.*/&\nvoid wane_added(void);\n#define WANE_ADDED 1/
                  /wane_select\(/s/index/renamed/
                  s/(define WANE_VERSION_MINOR) .*/\1 999/' "$work/edited.so" >"$work/output"
    grep -q "function wane_added" "$work/output"
}

scripts/require.sh clang jq
make all
run_steps "baseline first_header breaks_fail additions_pass" "$@"
