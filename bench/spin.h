/* A kernel that only lets time pass. Its one argument is the number of nanoseconds. */
#ifndef GPUFERRY_BENCH_SPIN_H
#define GPUFERRY_BENCH_SPIN_H

#define SPIN_KERNEL "bench_spin"

#define SPIN_PTX                                                                                                       \
    ".version 6.0\n"                                                                                                   \
    ".target sm_50\n"                                                                                                  \
    ".address_size 64\n"                                                                                               \
    ".visible .entry " SPIN_KERNEL "(.param .u64 nanoseconds)\n"                                                       \
    "{\n"                                                                                                              \
    "    .reg .u64 %limit, %start, %spent;\n"                                                                          \
    "    .reg .pred %more;\n"                                                                                          \
    "    ld.param.u64 %limit, [nanoseconds];\n"                                                                        \
    "    mov.u64 %start, %globaltimer;\n"                                                                              \
    "again:\n"                                                                                                         \
    "    mov.u64 %spent, %globaltimer;\n"                                                                              \
    "    sub.u64 %spent, %spent, %start;\n"                                                                            \
    "    setp.lt.u64 %more, %spent, %limit;\n"                                                                         \
    "    @%more bra again;\n"                                                                                          \
    "    ret;\n"                                                                                                       \
    "}\n"

#endif
