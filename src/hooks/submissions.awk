# Writes the entries of the calls in submissions.list. None takes a structure or a floating-point number by value.

function words(count, form,    list, i) {
    for (i = 1; i <= count; i++)
        list = list (i > 1 ? ", " : "") sprintf(form, i)
    return list
}

function write_copy(call) {
    print "    CUresult result;\n    do {"
    printf "        if (passage.repair && watch_any() && (result = lapse_before_copy(%s)) != CUDA_SUCCESS)\n", $6
    printf "            break;\n        enter(&passage);\n        result = %s;\n        leave(&passage);\n", call
    printf "    } while (result == CUDA_ERROR_INVALID_VALUE && passage.repair && lapse_after_refusal(%s));\n", $6
    if ($7 == "fill")
        print "    if (passage.repair)\n        submission_note_fill(a1, a3);"
}

function stream_key(per_thread) {
    return $7 ? sprintf("key_of(%s, %s)", $7, per_thread ? "true" : "false") : "ALL_STREAMS"
}

function write_sync(call, per_thread) {
    printf "    uint64_t ended = submissions_ended();\n    CUresult result = %s;\n", call
    printf "    if (passage.repair && result == CUDA_SUCCESS)\n        submissions_note_over(%s, %s, ended);\n",
        $4 && !$7 ? "(CUcontext)a1" : "NULL", stream_key(per_thread)
}

function write_other(call, per_thread) {
    if ($6 != "wait")
        print "    if (passage.repair && watch_any())\n        lapse_before_work();"
    if ($6 == "graph" || $6 == "begin")
        print "    graphs_used = true;"
    print "    enter(&passage);"
    if ($6 == "launch")
        printf "    if (passage.repair)\n        submission_note_launch(%s);\n", stream_key(per_thread)
    if ($6 == "begin" || $6 == "end")
        printf "    bool own_stream = (CUstream)a1 == CU_STREAM_PER_THREAD%s;\n", per_thread ? " || !a1" : ""
    if ($6 == "begin")
        print "    if (passage.repair)\n        capture_announce(own_stream);"
    printf "    CUresult result = %s;\n", call
    if ($6 == "begin" || $6 == "end")
        printf "    if (passage.repair)\n        capture_%s(result, own_stream);\n", $6 == "begin" ? "begun" : "ended"
    print "    leave(&passage);"
}

function write_entry(symbol, flags,    list, call) {
    list = $4 ? words($4, "word a%d") : "void"
    call = sprintf("((CUresult(*)(%s))passage.next)(%s)", list, words($4, "a%d"))
    printf "STUB EXPORT CUresult %s(%s)\n{\n", symbol, list
    printf "    struct passage passage = chain_enter(HOOK_COUNT + %d, __builtin_return_address(0));\n", entries++
    if ($6 ~ /^reach_/)
        write_copy(call)
    else if ($6 == "sync")
        write_sync(call, flags)
    else
        write_other(call, flags)
    print "    return chain_leave(&passage, result);\n}\n"
    rows = rows sprintf("    {\"%s\", \"%s\", %d, %s, (void *)%s},\n", $1, symbol, $3, flags, symbol)
}

BEGIN { print "/* Generated from src/hooks/submissions.list. */" }

/^cu/ {
    if ($5 != "-")
        write_entry($1 ($2 == "-" ? "" : $2) $5, "CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM")
    write_entry($1 ($2 == "-" ? "" : $2), 0)
}

END { printf "const struct hook_symbol submission_symbols[] = {\n%s};\n", rows }
