/* An empty engine is small, by its own count and by the kernel's. */
#include "host.h"

enum { ENGINES = 16, MIB = 1 << 20 };

static long long resident(void) {
    return (long long)proc_field("/proc/self/smaps_rollup", "Anonymous:", 10) * 1024;
}

int main(void) {
    wane_db *engines[ENGINES];
    for (int i = 0; i < ENGINES; i++) {
        long long before = resident();
        engines[i] = open_db(NULL);
        CHECK_STATUS(wane_del(engines[i], S("absent")), WANE_NOT_FOUND);
        /* Both threads have started once they have their names. */
        EVENTUALLY(threads_named("wane-") == 2 * (i + 1));
        long long grown = resident() - before, counted = stat_of(engines[i], "used_memory");
        printf("engine %d: %lld bytes resident, %lld counted\n", i + 1, grown, counted);
        CHECK(grown < MIB && counted < MIB);
    }
    for (int i = 0; i < ENGINES; i++) wane_close(engines[i]);
}
