# shellcheck shell=bash
# Sourced by the scripts that are lists of steps. A step is a function `step_NAME`.

# run_steps "ALL THE NAMES" [NAME...]: runs the named steps, or all of them. Each stops at its first
# error; the rest still run. Ends with each one's time.
run_steps() {
    local all=$1 name start outcome summary='' failed=0
    shift
    # shellcheck disable=SC2086 # a list of words
    [ $# != 0 ] || set -- $all
    for name; do
        if ! declare -F "step_$name" >/dev/null; then
            echo "No step '$name'. The steps are: $all" >&2
            return 2
        fi
    done
    for name; do
        echo "==== $name"
        start=$SECONDS
        # Not `if (step)`: bash would ignore `set -e` inside it.
        set +e
        (
            set -e
            "step_$name"
        )
        case $? in
        0) outcome=ok ;;
        "$SKIPPED") outcome=skipped ;;
        *) outcome=FAILED failed=1 ;;
        esac
        set -e
        summary+=$(printf '\n%-8s %-22s %4d s' "$outcome" "$name" $((SECONDS - start)))
    done
    printf '==== %s took %d s%s\n' "$0" "$SECONDS" "$summary"
    return "$failed"
}

SKIPPED=77

skip() {
    echo "Skipped: $*"
    exit "$SKIPPED"
}

fail() {
    echo "$*" >&2
    exit 1
}

# fails_with TEXT COMMAND...: the command must fail, and its output must contain the text.
fails_with() {
    local text=$1 output
    shift
    if output=$("$@" 2>&1); then
        fail "Should have failed: $*"
    fi
    grep -qF -- "$text" <<<"$output" || fail "Expected '$text' from $*, but got: $output"
}
