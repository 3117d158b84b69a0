/* Checks for C and C++ tests that cannot go on after a failure. */
#ifndef WANE_TESTS_CHECK_H
#define WANE_TESTS_CHECK_H

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <wane.h>

/* A string literal as the two arguments that bytes take. */
#define S(text) (text), sizeof(text) - 1

#define CHECK(...) ((__VA_ARGS__) ? (void)0 : fail(__FILE__, __LINE__, #__VA_ARGS__))
#define CHECK_STATUS(call, status) CHECK((call) == status)
#define CHECK_OK(call) CHECK((call) == WANE_OK)

/* Waits for background work. The limit, a minute at least, only ends a test that would hang. */
#define EVENTUALLY(...)                                                                            \
    for (int naps = 0; !(__VA_ARGS__); poll(NULL, 0, 1))                                           \
        if (++naps == 60000) fail(__FILE__, __LINE__, #__VA_ARGS__);                               \
        else (void)0

__attribute__((noreturn)) static inline void fail(const char *file, int line, const char *what) {
    printf("%s:%d: not true: %s\n", file, line, what);
#ifndef NOT_LINKED_TO_WANE
    printf("last error: %s\n", wane_last_error());
#endif
    fflush(stdout);
    _Exit(1);
}

#endif
