#!/bin/bash
# abi.sh describe HEADER: prints one line for each function, type, constant and macro.
# abi.sh check HEADER LIBRARY BASELINE: fails unless every line of the baseline still holds and the
# library exports exactly the header's functions.
set -euo pipefail
shopt -s inherit_errexit
export LC_ALL=C
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The compiler's view, so that comments, layout and parameter names do not count. A struct or an
# enum is one line: adding a member is a change.
declarations() {
    clang -x c -std=c99 -fsyntax-only -Xclang -ast-dump=json "$1" | jq -r '
        def members(kind; text): [.inner[]? | select(.kind == kind) | text] | join("; ");
        .inner[] | select(.name // "" | startswith("wane_"))
        | if .kind == "FunctionDecl" then "function \(.name): \(.type.qualType)"
          elif .kind == "TypedefDecl" then "typedef \(.name): \(.type.qualType)"
          elif .kind == "VarDecl" then "variable \(.name): \(.type.qualType)"
          elif .kind == "EnumDecl" then "enum \(.name): " + members("EnumConstantDecl";
              "\(.name) \(first(.. | .value? // empty) // "next")")
          elif .completeDefinition then "\(.tagUsed) \(.name): " + members("FieldDecl";
              "\(.type.qualType) \(.name)")
          else empty end'
}

# By value, not by spelling. The version is meant to change, so only its macros' names count.
constants() {
    {
        echo '#include <stdio.h>'
        echo 'int main(void) {'
        clang -x c -E -dM "$1" | awk '
            $2 !~ /^WANE_[A-Z0-9_]+$/ || NF < 3 { next }
            $2 ~ /^WANE_VERSION_/ { printf "puts(\"constant %s\");\n", $2; next }
            { printf "printf(\"constant %s: %%lld\\n\", (long long)(%s));\n", $2, $2 }'
        echo '}'
    } | clang -x c -include "$1" -o "$work/constants" -
    "$work/constants"
}

# Those with parameters, by their text.
macros() {
    clang -x c -E -dM "$1" | sed -n 's/^#define \(WANE_[A-Z0-9_]*([^)]*)\) */macro \1: /p'
}

describe() {
    {
        declarations "$1"
        constants "$1"
        macros "$1"
    } | sort -u
}

# Prints the lines under the heading, and fails, if there are any.
refuse() {
    [ -z "$2" ] || { printf '%s\n%s\n' "$1" "$2" >&2 && return 1; }
}

check() {
    describe "$1" >"$work/today"
    sed -n 's/^function \([^:]*\):.*/\1/p' "$work/today" | sort >"$work/declared"
    nm -D --defined-only "$2" | awk '{ print $3 }' | sort >"$work/exported"
    sort "$3" >"$work/baseline"

    local status=0 added
    refuse "Changed or removed:" "$(comm -23 "$work/baseline" "$work/today")" || status=1
    refuse "Declared but not exported:" "$(comm -23 "$work/declared" "$work/exported")" || status=1
    refuse "Exported but not declared:" "$(comm -13 "$work/declared" "$work/exported")" || status=1
    added=$(comm -13 "$work/baseline" "$work/today")
    [ -z "$added" ] || printf "Not in the baseline; 'make abi-baseline' records additions:\n%s\n" "$added"
    return "$status"
}

case ${1:-}:$# in
describe:2) describe "$2" ;;
check:4) check "$2" "$3" "$4" ;;
*)
    echo "usage: abi.sh describe HEADER | check HEADER LIBRARY BASELINE" >&2
    exit 2
    ;;
esac
