/* The consumer that every C route builds. */
#undef NDEBUG
#include <assert.h>
#include <string.h>
#include <wane.h>

#ifdef WITH_NEIGHBOUR
int neighbour_catches_its_panic(void);
#endif

int main(void) {
    wane_db *db;
    char value[8];
    size_t len;

    assert(wane_open("maxmemory 16mb", &db) == WANE_OK);
    assert(wane_set(db, "key", 3, "value", 5, WANE_EX, 3600) == WANE_OK);
#ifdef WITH_NEIGHBOUR
    assert(neighbour_catches_its_panic());
#endif
    assert(wane_get(db, "key", 3, value, sizeof value, &len) == WANE_OK);
    assert(len == 5 && memcmp(value, "value", 5) == 0);
    wane_close(db);
    return 0;
}
