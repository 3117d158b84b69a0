// wane.hpp throws its errors, and carries a user's exception around the library.
#include <wane.hpp>

#include <thread>

#include "check.h"

using namespace std::chrono_literals;
using wane::Db;

struct Mine {};

template <class Exception, class F> static Exception thrown_by(F call) {
    try {
        call();
    } catch (const Exception &exception) {
        return exception;
    }
    fail(__FILE__, __LINE__, "an exception was thrown");
}

static void an_error_is_thrown_with_its_code_and_cause() {
    auto error = thrown_by<wane::Error>([] { return Db::open("maxmemory lots"); });
    CHECK(error.code() == wane::Errc::invalid && strstr(error.what(), "maxmemory"));
    auto db = Db::open();
    db.set("k", "text");
    CHECK(thrown_by<std::system_error>([&] { db.incr_by("k", 1); }).code() ==
          wane::Errc::not_integer);
    error = thrown_by<wane::Error>([&] { return db.get_object<int>("k"); });
    CHECK(error.code() == wane::Errc::wrong_type && strstr(error.what(), "no object of that type"));
}

static void an_exception_from_a_lambda_reaches_its_caller_and_changes_nothing() {
    auto db = Db::open();
    db.set("k", "v");
    int calls = 0;
    auto visit = [&](auto...) {
        calls++;
        throw Mine();
    };
    std::error_code error;
    thrown_by<Mine>([&] { db.read("k", visit, error); });
    thrown_by<Mine>([&] { db.read_many({"k", "k"}, visit); });
    thrown_by<Mine>([&] { db.update("k", [](auto) -> wane::Update { throw Mine(); }); });
    CHECK(calls == 2 && db.get("k") == "v");

    // A pin that was left behind would keep this from being freed.
    auto object = std::make_shared<int>();
    db.set_object("object", object, sizeof(int));
    db.del("object");
    EVENTUALLY(object.use_count() == 1);
}

static void a_waiter_takes_over_from_a_loader_that_throws() {
    auto db = Db::open();
    std::thread waiter;
    thrown_by<Mine>([&] {
        db.get_or_load("k", {}, [&]() -> std::string {
            waiter = std::thread([&] { db.get_or_load("k", {}, [] { return "second"; }); });
            throw Mine();
        });
    });
    waiter.join();
    CHECK(db.get("k") == "second");
}

static void an_exception_from_the_log_is_dropped() {
    std::atomic<bool> logged{false};
    auto db = Db::open_with("", {}, [&](wane::LogLevel, std::string_view) {
        logged = true;
        throw Mine();
    });
    db.set("brief", "v", 1h);
    db.set("large", std::string(1 << 20, 'x'));
    db.config_set("maxmemory", "100kb");
    EVENTUALLY(logged);
    db.expire("brief", 1ms);
    EVENTUALLY(db.stat("expired_keys") == 1);
    CHECK(db.stat("background_panics") == 0);
}

int main() {
    an_error_is_thrown_with_its_code_and_cause();
    an_exception_from_a_lambda_reaches_its_caller_and_changes_nothing();
    a_waiter_takes_over_from_a_loader_that_throws();
    an_exception_from_the_log_is_dropped();
}
