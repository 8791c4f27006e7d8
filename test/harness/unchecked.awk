# Reads a file as `declare -f` prints it, wrapped in one function, and names the statements that errexit passes over.

function top() {
    return substr(open, length(open))
}

# The line without quotations, substitutions and arithmetic. `open` has the closing characters that are still awaited.
function bare(line,    text, i, c, pair) {
    for (i = 1; i <= length(line); i++) {
        c = substr(line, i, 1)
        pair = substr(line, i, 2)
        if (c == top())
            open = substr(open, 1, length(open) - 1)
        else if (top() == "'")
            continue
        else if (c == "\\")
            i++
        else if (pair == "$(" || (top() != "\"" && pair == "<(")) {
            open = open ")"
            i++
        } else if (top() == "\"")
            continue
        else if (c == "'" || c == "\"")
            open = open c
        else if (c == "(" && (open != "" || pair == "(("))
            open = open ")"
        else if (open == "")
            text = text c
    }
    return text
}

function complain(why) {
    sub(/^ */, "", whole)
    print why ": " whole
    found = 1
}

function judge(text,    indent, last) {
    match(text, /^ */)
    indent = RLENGTH
    if (text ~ /^ *function .* \(\) *$/)
        functions[++depth] = indent
    else if (depth && indent == functions[depth] && text ~ /^ *}/)
        depth--

    while (match(text, /\[\[ /) && (last = index(substr(text, RSTART), " ]]")))
        text = substr(text, 1, RSTART - 1) "test" substr(text, RSTART + last + 2)
    if (is_test && !depth && text ~ /^ *(if|case) |(&&|\|\|).*(check|needs|continue|break)/ &&
        whole !~ /simulated|\$abi|MPI_ABIS/)
        complain("only the driver and the MPI may decide which tests there are; use `needs`")
    # A condition is handled, and the status of a function's last statement is returned.
    if (text ~ /^ *(if|while|until) / || (depth && indent == functions[depth] + 4 && text !~ /[;&] *$/))
        return

    last = text
    sub(/^.*\|\|/, "", last)
    if (last ~ /&&/ && last !~ /&& (return|continue|break)[ 0-9]*;?$/)
        complain("a failure on the left of && is ignored; write two statements")
    else if (last ~ /^ *! /)
        complain("the status of ! is ignored; use `fails` or `show_and_fail`")
}

delimiter != "" {
    if ($0 == delimiter)
        delimiter = ""
    next
}

{
    whole = whole $0
    statement = statement bare($0)
    if (open != "")
        next
    if (statement ~ /(^|[^<])<<([^<]|$)/ && match(whole, /<<-? *['"]?[A-Za-z_]+/)) {
        delimiter = substr(whole, RSTART, RLENGTH)
        gsub(/[^A-Za-z_]/, "", delimiter)
    }
    judge(statement)
    whole = statement = ""
}

END {
    if (open != "" || delimiter != "")
        complain("cannot find the end of")
    exit found
}
