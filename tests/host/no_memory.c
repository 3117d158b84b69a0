/* The system refuses memory. */
#include "host.h"

#include <sys/resource.h>

enum { LARGE = 8 << 20, ALLOWANCE = 256 << 20 };

static char bytes[LARGE];

/* Stores values of `size` until that fails, and says how many went in. */
static int fill(wane_db *db, size_t size) {
    for (int count = 0;; count++) {
        size_t key[2] = {size, (size_t)count};
        wane_status status = wane_set(db, key, sizeof key, bytes, size, 0, 0);
        if (status != WANE_OK) {
            CHECK_STATUS(status, WANE_ERR_OOM);
            CHECK(strstr(wane_last_error(), "the system has no memory"));
            return count;
        }
    }
}

static void check_the_old_value_is_intact(wane_db *db) {
    char value[8];
    size_t len;
    int64_t ms;
    CHECK_OK(wane_get(db, S("key"), value, sizeof value, &len));
    CHECK(len == 3 && memcmp(value, "old", 3) == 0);
    CHECK_OK(wane_pttl(db, S("key"), &ms));
    CHECK(ms > 0);
}

int main(void) {
    rlim_t most = (rlim_t)process_status("VmSize:") * 1024 + ALLOWANCE;
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){most, most}) == 0);
    wane_db *db = open_db(NULL);
    CHECK_OK(wane_set(db, S("key"), S("old"), WANE_EX, 3600));
    check_background_expiry(db);

    int large = fill(db, LARGE);
    CHECK(large > 0);
    int64_t counted = stat_of(db, "used_memory_dataset");
    CHECK_STATUS(wane_set(db, S("key"), bytes, LARGE, 0, 0), WANE_ERR_OOM);
    size_t len;
    CHECK_STATUS(wane_append(db, S("key"), bytes, LARGE, &len), WANE_ERR_OOM);
    check_the_old_value_is_intact(db);
    CHECK(stat_of(db, "used_memory_dataset") == counted);

    /* What is left goes to values that sit inside their entries, and to the table. */
    int small = fill(db, 500);
    uint64_t keys;
    CHECK_OK(wane_dbsize(db, &keys));
    CHECK(keys == (uint64_t)(1 + large + small));
    check_the_old_value_is_intact(db);

    for (int i = 0; i < large; i++) {
        size_t key[2] = {LARGE, (size_t)i};
        CHECK_OK(wane_del(db, key, sizeof key));
    }
    EVENTUALLY(wane_set(db, S("key"), bytes, LARGE, 0, 0) == WANE_OK);
    check_background_expiry(db);
    CHECK(stat_of(db, "background_panics") == 0);
    wane_close(db);
}
