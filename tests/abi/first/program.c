/* A program of the first release. It and the header beside it are frozen: both must keep working,
 * unedited, against every later library. */
#undef NDEBUG
#include <assert.h>
#include <string.h>

#include "wane.h"

int main(void) {
    wane_db *db, *other;
    char text[8];
    size_t len;
    int64_t number;
    uint64_t keys;

    assert(wane_open("no-such-setting 1", &db) == WANE_ERR_INVALID);
    assert(strstr(wane_last_error(), "no-such-setting"));
    assert(wane_open("maxmemory 16mb\nmaxmemory-policy allkeys-lru", &db) == WANE_OK);
    assert(wane_config_set(db, "maxmemory", "32mb") == WANE_OK);

    assert(wane_set(db, "k", 1, "value", 5, WANE_NX | WANE_EX, 3600) == WANE_OK);
    assert(wane_set(db, "k", 1, "other", 5, WANE_NX, 0) == WANE_NOT_APPLIED);
    assert(wane_set(db, "k", 1, "other", 5, 0, 10) == WANE_ERR_INVALID);
    assert(wane_get(db, "k", 1, text, 2, &len) == WANE_ERR_SHORT_BUFFER && len == 5);
    assert(wane_get(db, "k", 1, text, sizeof text, &len) == WANE_OK);
    assert(len == 5 && memcmp(text, "value", 5) == 0);
    assert(wane_stat(db, "keyspace_hits", &number) == WANE_OK && number >= 2);

    assert(wane_pttl(db, "k", 1, &number) == WANE_OK && number > 0 && number <= 3600000);
    assert(wane_expire(db, "k", 1, WANE_PX | WANE_GT, 1000) == WANE_NOT_APPLIED);
    assert(wane_persist(db, "k", 1) == WANE_OK);
    assert(wane_pttl(db, "k", 1, &number) == WANE_OK && number == -1);

    assert(wane_select(db, 1, &other) == WANE_OK);
    assert(wane_dbsize(other, &keys) == WANE_OK && keys == 0);
    assert(wane_dbsize(db, &keys) == WANE_OK && keys == 1);
    assert(wane_info(db, text, sizeof text, &len) == WANE_ERR_SHORT_BUFFER && len > sizeof text);

    assert(wane_del(db, "k", 1) == WANE_OK);
    assert(wane_del(db, "k", 1) == WANE_NOT_FOUND);
    assert(wane_shutdown(db) == WANE_OK);
    wane_close(other);
    wane_close(db);
    return 0;
}
