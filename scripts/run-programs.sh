#!/bin/sh
# run-programs.sh PROGRAM...: runs each one, behind the command in RUNNER if that is set. A program
# passes by exiting 0; its output is shown only if it fails.
set -u

# Turns a hang into a failure. macOS has no `timeout`.
limit=
command -v timeout >/dev/null && limit="timeout 600"

passed=0
failed=0
for program; do
    start=$(date +%s)
    # shellcheck disable=SC2086 # commands with their options
    if output=$($limit ${RUNNER:-} "$program" 2>&1 </dev/null); then
        passed=$((passed + 1))
        echo "ok      $program ($(($(date +%s) - start)) s)"
    else
        printf 'FAILED  %s (status %s)\n%s\n' "$program" "$?" "$output"
        failed=$((failed + 1))
    fi
done
echo "$passed passed, $failed failed"
[ "$failed" = 0 ] && [ "$passed" != 0 ]
