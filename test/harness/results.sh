# shellcheck shell=bash
# The file $RESULTS, which has a line for each test: verdict, file, name and remark, with tabs between them.

# record ok|FAIL|skip FILE NAME [REMARK]
record() {
    printf '%s\t%s\t%s\t%s\n' "$1" "$2" "${3//[$'\t\n']/ }" "${4-}" >>"$RESULTS"
    printf '%-4s %s\n' "$1" "$3${4:+ ($4)}"
}

count() {
    awk -v verdict="$1" '$1 == verdict { n++ } END { print n + 0 }' "$RESULTS"
}

# short_name PATH: FOLDER/NAME.test
short_name() {
    local folder=${1%/*}
    echo "${folder##*/}/${1##*/}"
}

print_totals() {
    echo
    awk -F '\t' '$1 == "skip" { n[$4]++ } END { for (why in n) printf "%4d skipped: %s\n", n[why], why }' "$RESULTS" |
        sort -rn
    awk -F '\t' '$1 == "FAIL" { print "FAIL " ($2 == $3 ? "" : $2 ": ") $3 ($4 ? " (" $4 ")" : "") }' "$RESULTS"
    echo "$(count ok) passed, $(count FAIL) failed, $(count skip) skipped"
}
