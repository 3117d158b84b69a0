// Closing an engine while the threads that used it live on. Under valgrind it shows that nothing
// leaks, whichever goes first.
#include <wane.hpp>

#include <thread>

#include "check.h"

using namespace std::chrono_literals;

constexpr int THREADS = 4, OBJECTS_EACH = 200;
static std::atomic<int> destructions[THREADS * OBJECTS_EACH];

struct Counted {
    int number;
    explicit Counted(int n) : number(n) {}
    ~Counted() { destructions[number]++; }
};

// Leaves objects in each state: stored, due, replaced, and deleted but not yet freed.
static void use(const wane::Db &db, int thread) {
    for (int i = 0; i < OBJECTS_EACH; i++) {
        const int number = thread * OBJECTS_EACH + i;
        const auto key = std::to_string(i % 4 == 0 ? i : number);
        db.set_object(key, std::make_shared<Counted>(number), 0,
                      i % 4 == 1 ? 1ms : wane::SetOptions());
        if (i % 4 == 3) db.del(key);
    }
}

static void every_destructor_has_run_once_when_close_returns(const char *config) {
    auto db = wane::Db::open(config);
    std::atomic<int> finished{0};
    std::vector<std::thread> threads;
    for (int thread = 0; thread < THREADS; thread++) {
        threads.emplace_back([&, thread] {
            use(db, thread);
            finished++;
            EVENTUALLY(finished < 0);
            // The thread's record of the closed engine must not be mistaken for the next one's.
            if (thread % 2 == 0) CHECK(wane::Db::open(config).incr_by("n", 1) == 1);
        });
    }
    EVENTUALLY(finished == THREADS);
    db = {};
    for (auto &count : destructions) CHECK(count == 1);
    finished = -1;
    for (auto &thread : threads) thread.join();
    for (auto &count : destructions) CHECK(count.exchange(0) == 1);
}

int main() {
    every_destructor_has_run_once_when_close_returns("");
    every_destructor_has_run_once_when_close_returns("background-threads no");
}
