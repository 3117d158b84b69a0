// A host built with -fsanitize=thread, against the ordinary library and with share/tsan.supp.
#include <wane.hpp>

#include <thread>

#include "host.h"

using namespace std::chrono_literals;
using wane::Db;
using Lent = std::optional<std::string_view>;

template <class F> static void on_threads(int count, F work) {
    std::vector<std::thread> threads;
    for (int i = 0; i < count; i++) threads.emplace_back(work, i);
    for (auto &thread : threads) thread.join();
}

static void check_whole(std::string_view value) {
    for (char byte : value) CHECK(byte == value[0]);
}

static void bytes_and_objects_pass_between_threads() {
    auto db = Db::open("maxmemory 1mb\nmaxmemory-policy allkeys-lru");
    auto events = db.subscribe(wane::Events::all);
    std::thread listener([&] {
        for (const auto &event : events) {
            const auto value = event.value().value_or(wane::Value());
            auto object = value.object<std::string>();
            check_whole(object ? *object : value.view());
        }
    });
    on_threads(4, [&](int thread) {
        std::error_code busy;
        for (int i = 0; i < 1500; i++) {
            const auto key = std::to_string(i * (thread + 1) % 50);
            const std::string value(i % 7 * 500, static_cast<char>('a' + thread));
            db.set(key, value, i % 2 ? 2ms : 1h, busy);
            db.set_object("object:" + key, std::make_shared<std::string>(value), 20000, 5ms, busy);
            const auto other = std::to_string(i % 50);
            if (auto found = db.get(other)) check_whole(*found);
            db.read(other, check_whole);
            db.read_many({key, other},
                         [](std::size_t, Lent found) { check_whole(found.value_or("")); });
            if (auto object = db.get_object<std::string>("object:" + other)) check_whole(*object);
            db.get_or_load(
                other, 1ms, [&] { return value; }, busy);
            db.update(
                key, [&](Lent) { return wane::Update::set(value); }, busy);
            if (i % 500 == 0) {
                for (const auto &name : db.scan()) CHECK(!name.empty());
            }
        }
    });
    db.shutdown();
    listener.join();
}

static void a_key_serves_as_a_lock() {
    auto db = Db::open();
    int guarded = 0;
    on_threads(3, [&](int) {
        for (int i = 0; i < 100; i++) {
            while (!db.set("lock", "", wane::SetOptions().if_absent())) std::this_thread::yield();
            guarded++;
            db.del("lock");
        }
    });
    CHECK(guarded == 300);
}

static void the_log_runs_on_a_thread_of_wane() {
    auto db = Db::open();
    std::atomic<bool> logged{false};
    db.set_log([&, word = std::string("maxmemory")](wane::LogLevel, std::string_view message) {
        logged = message.find(word) != message.npos;
    });
    db.set("large", std::string(1 << 20, 'x'));
    db.config_set("maxmemory", "100kb");
    EVENTUALLY(logged);
}

static volatile long unguarded;

// The threads take turns through a relaxed atomic, which orders nothing.
static void race(bool in_a_callback) {
    auto db = Db::open();
    std::atomic<int> turn{0};
    on_threads(2, [&](int thread) {
        const auto key = std::to_string(thread);
        EVENTUALLY(turn.load(std::memory_order_relaxed) == thread);
        db.set(key, "v");
        db.read(key, [&](std::string_view) {
            if (in_a_callback) unguarded = thread;
        });
        if (!in_a_callback) unguarded = thread;
        db.del(key);
        turn.fetch_add(1, std::memory_order_relaxed);
        EVENTUALLY(turn.load(std::memory_order_relaxed) == 2);
    });
}

static void the_hosts_own_race_is_found(const char *where) {
    const auto command = "/proc/" + std::to_string(getpid()) + "/exe " + where + " 2>&1";
    FILE *child = popen(command.c_str(), "r");
    CHECK(child);
    std::string report;
    for (int c; (c = fgetc(child)) != EOF;) report += static_cast<char>(c);
    CHECK(pclose(child) != 0);
    CHECK(report.find("data race") != report.npos && report.find("unguarded") != report.npos);
}

// A report makes the exit status 66.
int main(int argc, char **argv) {
    if (argc > 1) {
        race(strcmp(argv[1], "callback") == 0);
        return 0;
    }
    bytes_and_objects_pass_between_threads();
    a_key_serves_as_a_lock();
    the_log_runs_on_a_thread_of_wane();
    the_hosts_own_race_is_found("between-calls");
    the_hosts_own_race_is_found("callback");
}
