/* What the tests of the C API share. A failed check is reported and the program goes on. */
#ifndef WANE_TESTS_API_H
#define WANE_TESTS_API_H

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <wane.h>

/* A string literal as the two arguments that bytes take. */
#define S(text) (text), sizeof(text) - 1

/* Where the manual clock starts, in Unix milliseconds. */
#define START 1700000000000

static atomic_int failures;

#define EQ(got, wanted) \
    check_equal((long long)(got), (long long)(wanted), #got, __func__, __LINE__)
#define CHECK(condition) EQ(!!(condition), 1)
#define OK(call) EQ(call, WANE_OK)
#define INVALID(call) EQ(call, WANE_ERR_INVALID)

static inline void check_equal(long long got, long long wanted, const char *what, const char *test,
                               int line) {
    if (got == wanted) return;
    failures++;
    printf("%s, line %d: %s is %lld, not %lld (last error: %s)\n", test, line, what, got, wanted,
           wane_last_error());
}

static inline int is(const void *bytes, size_t len, const char *text) {
    return bytes && len == strlen(text) && memcmp(bytes, text, len) == 0;
}

static inline int value_is(const wane_value *value, const char *text) {
    return is(wane_value_data(value), wane_value_len(value), text);
}

/* The same, and frees the value. */
static inline int took(wane_value *value, const char *text) {
    int same = value_is(value, text);
    wane_value_free(value);
    return same;
}

static inline int holds(wane_db *db, const char *key, const char *text) {
    wane_value *value;
    return wane_get_value(db, key, strlen(key), &value) == WANE_OK && took(value, text);
}

/* As Redis's PTTL: -2 for an absent key. */
static inline int64_t pttl(wane_db *db, const char *key) {
    int64_t ms;
    return wane_pttl(db, key, strlen(key), &ms) == WANE_OK ? ms : -2;
}

static inline int64_t stat_of(wane_db *db, const char *name) {
    int64_t value;
    OK(wane_stat(db, name, &value));
    return value;
}

static inline int error_has(const char *words) {
    return strstr(wane_last_error(), words) != NULL;
}

/* An engine in which nothing happens unless the test makes it. */
static inline wane_db *open_still(void) {
    wane_db *db;
    OK(wane_open("clock manual\nbackground-threads no", &db));
    OK(wane_set_clock(db, START));
    return db;
}

static inline void settle(wane_db *db) {
    int64_t next_us = 0;
    while (wane_tick(db, 1000, &next_us) == WANE_OK && next_us == 0) continue;
}

/* Runs each test on an engine of its own. */
#define RUN(...) run_all((void (*const[])(wane_db *)){__VA_ARGS__, NULL})

static inline int run_all(void (*const *tests)(wane_db *)) {
    for (; *tests; tests++) {
        wane_db *db = open_still();
        (*tests)(db);
        wane_close(db);
    }
    return failures != 0;
}

#endif
