/* Assertions for test programs. A failure names the line and ends the process, and with it the job. */
#ifndef GPUFERRY_TEST_EXPECT_H
#define GPUFERRY_TEST_EXPECT_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : expect_fail(__FILE__, __LINE__, #condition))
#define EXPECT_EQ(actual, expected)                                                                                    \
    expect_equal(__FILE__, __LINE__, #actual, (long long)(actual), (long long)(expected))

/* For MPI and driver calls alike. */
#define OK(call) EXPECT_EQ(call, 0)

/* For an argument that picks a case, so that a misspelt one picks none. `choices` has the form "one|two". */
#define EXPECT_ONE_OF(word, choices) expect_one_of(__FILE__, __LINE__, word, choices)

#define LENGTH(array) (sizeof(array) / sizeof *(array))

static inline _Noreturn void expect_fail(const char *file, int line, const char *what)
{
    fflush(stdout);
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
    _exit(1);
}

static inline void expect_equal(const char *file, int line, const char *what, long long actual, long long expected)
{
    if (actual == expected)
        return;
    fprintf(stderr, "%s:%d: got %lld, expected %lld\n", file, line, actual, expected);
    expect_fail(file, line, what);
}

static inline void expect_one_of(const char *file, int line, const char *word, const char *choices)
{
    for (const char *choice = choices; *choice; choice += *choice == '|') {
        size_t length = strcspn(choice, "|");
        if (length == strlen(word) && strncmp(choice, word, length) == 0)
            return;
        choice += length;
    }
    fprintf(stderr, "%s:%d: got '%s', expected %s\n", file, line, word, choices);
    expect_fail(file, line, "no such case");
}

#endif
