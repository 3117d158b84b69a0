/* A host that has replaced malloc with its own mimalloc.
 * With the argument "private", wane's entries must also stay out of that allocator. */
#undef NDEBUG
#include <assert.h>
#include <mimalloc.h>
#include <stdlib.h>
#include <string.h>
#include <wane.h>

enum { KEYS = 20000, VALUE_SIZE = 500 };

static bool add_area(const mi_heap_t *heap, const mi_heap_area_t *area, void *block, size_t size,
                     void *total) {
    (void)heap, (void)block, (void)size;
    *(size_t *)total += area->used * area->block_size;
    return true;
}

static size_t bytes_in_host_heap(void) {
    size_t total = 0;
    mi_heap_visit_blocks(mi_heap_main(), false, add_area, &total);
    return total;
}

int main(int argc, char **argv) {
    static const char value[VALUE_SIZE];
    static void *blocks[KEYS];
    const size_t payload = (size_t)KEYS * VALUE_SIZE;
    wane_db *db;

    assert(wane_open(NULL, &db) == WANE_OK);
    size_t before = bytes_in_host_heap();
    for (int key = 0; key < KEYS; key++)
        assert(wane_set(db, &key, sizeof key, value, sizeof value, 0, 0) == WANE_OK);
    if (argc > 1 && strcmp(argv[1], "private") == 0)
        assert(bytes_in_host_heap() < before + payload / 2);

    before = bytes_in_host_heap();
    for (int i = 0; i < KEYS; i++) {
        blocks[i] = malloc(VALUE_SIZE);
        assert(mi_is_in_heap_region(blocks[i]));
    }
    assert(bytes_in_host_heap() > before + payload / 2);

    wane_close(db);
    for (int i = 0; i < KEYS; i++)
        free(blocks[i]);
    return 0;
}
