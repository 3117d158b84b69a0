// A shop's use of wane from C++: a cache in front of a slow source, sessions held as objects,
// a rate limit, and reservations that lapse.
#include <wane.hpp>

#include <iostream>

using namespace std::chrono_literals;

struct Session {
    std::string user;
};

static std::string price_from_database(const std::string &item) {
    std::cout << "  (asking the database for " << item << ")\n";
    return "42.00";
}

int main() try {
    auto db = wane::Db::open("maxmemory 64mb\nmaxmemory-policy allkeys-lru");

    // However many threads miss the key, the database is asked once.
    for (int i = 0; i < 2; i++) {
        auto price =
            db.get_or_load("price:ticket", 5min, [] { return price_from_database("ticket"); });
        std::cout << "a ticket costs " << price->view() << '\n';
    }

    db.set_object("session:42", std::make_shared<Session>(Session{"ada"}), sizeof(Session), 30min);
    if (auto session = db.get_object<const Session>("session:42")) {
        std::cout << "session 42 belongs to " << session->user << '\n';
    }

    // The window starts with the first request, and later ones do not extend it.
    for (int request = 1; request <= 4; request++) {
        const bool allowed = db.incr_by("requests:ada", 1, 1min) <= 3;
        std::cout << "request " << request << (allowed ? " is served\n" : " is over the limit\n");
    }

    auto lapsed = db.subscribe(wane::Filter(wane::Events::expired).prefix("seat:"));
    db.set("seat:12", "ada", wane::SetOptions(100ms).if_absent());
    if (!db.set("seat:12", "bob", wane::SetOptions(100ms).if_absent())) {
        std::cout << "seat 12 is taken\n";
    }
    for (const auto &event : lapsed) {
        std::cout << event.key() << " is free again: " << event.value()->view() << " did not pay\n";
        break;
    }

    for (const auto &key : db.scan(wane::ScanOptions().only_expiring())) {
        if (auto left = db.ttl(key).left) std::cout << key << " has " << *left / 1s << " s left\n";
    }
} catch (const wane::Error &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
