# Follows wrappers/table.awk, and writes the signatures that librecord.so reads.
END {
    for (i = 1; i <= calls; i++) {
        signature = ""
        for (j = 1; j <= split(parameters[i], list, ", "); j++)
            signature = signature (list[j] ~ /[*[]/ ? "p" : list[j] ~ /^(int|MPI_Aint|MPI_Count|MPI_Offset) / ? "i" : "-")
        print name[i], signature
    }
}
