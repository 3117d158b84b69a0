/* What the examples share: stopping at an error, and checking their own outcome. */
#ifndef WANE_EXAMPLE_H
#define WANE_EXAMPLE_H

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <wane.h>

__attribute__((format(printf, 1, 2))) _Noreturn static inline void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("error: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

/* Passes on an ordinary outcome, such as WANE_NOT_FOUND, and stops at an error. */
static inline wane_status must(wane_status status) {
    if (status < 0) die("%s (%s)", wane_last_error(), wane_status_name(status));
    return status;
}

static inline void expect(int holds, const char *promise) {
    if (!holds) die("this did not hold: %s", promise);
}

static inline long long statistic(wane_db *db, const char *name) {
    int64_t value;
    must(wane_stat(db, name, &value));
    return value;
}

#endif
