# Writes the entries of the calls in submissions.list. None takes a structure or a floating-point number by value.

function words(count, form,    list, i) {
    for (i = 1; i <= count; i++)
        list = list (i > 1 ? ", " : "") sprintf(form, i)
    return list
}

function write_entry(symbol, flags,    list) {
    list = words($4, "word a%d")
    printf "STUB EXPORT CUresult %s(%s)\n{\n", symbol, list
    if ($6 == "graph" || $6 == "begin")
        print "    graphs_used = true;"
    printf "    struct passage passage = gate_enter(HOOK_COUNT + %d, __builtin_return_address(0));\n", entries++
    if ($6 == "begin" || $6 == "end")
        printf "    bool own_stream = (CUstream)a1 == CU_STREAM_PER_THREAD%s;\n", flags ? " || !a1" : ""
    if ($6 == "begin")
        print "    if (passage.repair)\n        capture_announce(own_stream);"
    printf "    CUresult result = ((CUresult(*)(%s))passage.next)(%s);\n", list, words($4, "a%d")
    if ($6 == "begin" || $6 == "end")
        printf "    if (passage.repair)\n        capture_%s(result, own_stream);\n", $6 == "begin" ? "begun" : "ended"
    print "    return gate_leave(&passage, result);\n}\n"
    rows = rows sprintf("    {\"%s\", \"%s\", %d, %s, (void *)%s},\n", $1, symbol, $3, flags, symbol)
}

BEGIN { print "/* Generated from src/hooks/submissions.list. */" }

/^cu/ {
    if ($5 != "-")
        write_entry($1 ($2 == "-" ? "" : $2) $5, "CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM")
    write_entry($1 ($2 == "-" ? "" : $2), 0)
}

END { printf "const struct hook_symbol submission_symbols[] = {\n%s};\n", rows }
