# Reads the files of src/ and prints each line that breaks the rules of its structure. Fails if there is one.

BEGIN {
    count = split("base loader cuda pack node hooks mpi cli", folders)
    for (i = 1; i <= count; i++)
        level[folders[i]] = i
}

function complain(why) {
    printf "%s:%d: %s\n", FILENAME, FNR, why
    failed = 1
}

FNR == 1 {
    split(FILENAME, path, "/")
    own = path[2]
    if (!(own in level))
        complain("src/" own " has no place in the order of folders")
}

/^[ \t]*#[ \t]*include/ {
    split($0, quoted, /["<>]/)
    used = split(quoted[2], parts, "/") > 1 ? parts[1] : ""
    if (quoted[2] ~ /^mpi(-ext)?\.h$/ && own != "mpi")
        complain("only src/mpi may include " quoted[2])
    else if (used == ".." || used == "support" || used == "sim")
        complain("include files of src/ only, by their path from there")
    else if (used in level && own in level && (level[used] > level[own] || (own == "mpi" && used == "hooks")))
        complain("src/" own " may not use src/" used)
}

tolower($0) ~ /simcuda|simulat(ed|or)/ {
    complain("nothing in src/ may know of the simulated driver")
}

END {
    exit failed
}
