/* A session store in which every request renews the session, so only idle ones end.
 *
 * A manual clock lets hours pass at once. Without `clock manual` this is the real thing. */
#include <string.h>

#include "example.h"

#define IDLE_SECONDS (30 * 60)

static void log_in(wane_db *db, const char *token, const char *user) {
    wane_status status =
        wane_set(db, token, strlen(token), user, strlen(user), WANE_NX | WANE_EX, IDLE_SECONDS);
    expect(must(status) == WANE_OK, "a new token is not in use");
}

/* Reads the session and moves its deadline in one step, so it cannot lapse in between. */
static int serve(wane_db *db, const char *token) {
    wane_value *user;
    int known = must(wane_getex(db, token, strlen(token), WANE_EX, IDLE_SECONDS, &user)) == WANE_OK;
    if (known)
        printf("  %s: hello, %.*s\n", token, (int)wane_value_len(user),
               (const char *)wane_value_data(user));
    else
        printf("  %s: please log in\n", token);
    wane_value_free(user);
    return known;
}

static void log_out(wane_db *db, const char *token) {
    must(wane_del(db, token, strlen(token)));
}

static void minutes_pass(wane_db *db, int minutes) {
    must(wane_advance_clock(db, minutes * 60000));
    printf("%d minutes later\n", minutes);
}

int main(void) {
    wane_db *db;
    /* If memory runs out, the sessions that were idle longest go first. */
    must(wane_open("maxmemory 64mb\nmaxmemory-policy volatile-lru\nclock manual", &db));
    log_in(db, "session:5f1c", "the busy user");
    log_in(db, "session:a09e", "the idle user");

    for (int request = 0; request < 3; request++) {
        minutes_pass(db, 20);
        expect(serve(db, "session:5f1c"), "a session in use outlives its first deadline");
    }
    expect(!serve(db, "session:a09e"), "an idle session ends");

    log_out(db, "session:5f1c");
    expect(!serve(db, "session:5f1c"), "logging out ends a session at once");

    wane_close(db);
    return 0;
}
