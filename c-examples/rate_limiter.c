/* A fixed-window rate limit that is exact however many threads share it.
 *
 * The first call of a window creates the counter together with its deadline, so no counter is
 * ever left without one. A manual clock stands in for waiting a minute. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "example.h"

#define LIMIT 100
#define WINDOW_SECONDS 60
#define THREADS 4
#define CALLS_EACH 1000

static const char FLOODER[] = "calls:flooder";

static wane_db *db;
static atomic_int allowed;

static int allow(const char *client) {
    int64_t calls;
    must(wane_incrby(db, client, strlen(client), 1, WANE_EX, WINDOW_SECONDS, &calls));
    return calls <= LIMIT;
}

/* For a Retry-After header. It is 0 if the window has just ended. */
static int retry_after(const char *client) {
    int64_t seconds;
    must(wane_ttl(db, client, strlen(client), &seconds));
    return (int)seconds;
}

static void *call_in_a_loop(void *unused) {
    for (int i = 0; i < CALLS_EACH; i++) allowed += allow(FLOODER);
    return unused;
}

/* Says how many calls got through. */
static int flood(void) {
    pthread_t threads[THREADS];
    allowed = 0;
    for (int i = 0; i < THREADS; i++)
        expect(pthread_create(&threads[i], NULL, call_in_a_loop, NULL) == 0, "a thread starts");
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    printf("%d of %d calls allowed; retry after %d s\n", allowed, THREADS * CALLS_EACH,
           retry_after(FLOODER));
    return allowed;
}

int main(void) {
    must(wane_open("clock manual", &db));

    expect(flood() == LIMIT, "exactly the limit gets through");
    expect(allow("calls:other"), "another client is not held up");

    must(wane_advance_clock(db, 45000));
    expect(flood() == 0, "nothing more gets through in the same window");
    expect(retry_after(FLOODER) == 15, "refused calls do not lengthen the window");

    must(wane_advance_clock(db, 16000));
    expect(flood() == LIMIT, "the next window starts afresh");

    wane_close(db);
    return 0;
}
