/* Threads come and go, and what wane keeps for each does not pile up. */
#include "host.h"

#include <malloc.h>

enum { THREADS = 10000, AT_ONCE = 8, MIB = 1 << 20 };

static wane_db *db;
static pthread_key_t key;

static void count(void *unused) {
    int64_t sum;
    (void)unused;
    CHECK_OK(wane_incrby(db, S("threads"), 1, WANE_EX, 3600, &sum));
}

static void *count_now(void *unused) {
    count(unused);
    return NULL;
}

/* The thread's first call comes after its thread-local destructors have run. */
static void *count_from_a_key_destructor(void *unused) {
    CHECK(pthread_setspecific(key, &key) == 0);
    return unused;
}

static void run(void *(*work)(void *), int threads) {
    for (int started = 0; started < threads; started += AT_ONCE) {
        pthread_t batch[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++) batch[i] = start_thread(work, NULL);
        for (int i = 0; i < AT_ONCE; i++) join_thread(batch[i]);
    }
}

static void nothing_piles_up(void *(*work)(void *)) {
    db = open_db(NULL);
    run(work, AT_ONCE);
    int64_t counted = stat_of(db, "mem_engine");
    size_t allocated = mallinfo2().uordblks;
    run(work, THREADS - AT_ONCE);

    int64_t sum;
    CHECK_OK(wane_incrby(db, S("threads"), 0, 0, 0, &sum));
    CHECK(sum == THREADS);
    /* A thread's share is about 4 KiB, so 10,000 would be 40 MiB. */
    printf("grown by %lld counted, %lld allocated\n",
           (long long)(stat_of(db, "mem_engine") - counted),
           (long long)(mallinfo2().uordblks - allocated));
    CHECK(stat_of(db, "mem_engine") < counted + MIB / 8);
    EVENTUALLY(count(NULL), mallinfo2().uordblks < allocated + MIB / 4);
    wane_close(db);
}

int main(void) {
    CHECK(pthread_key_create(&key, count) == 0);
    nothing_piles_up(count_now);
    nothing_piles_up(count_from_a_key_destructor);
}
