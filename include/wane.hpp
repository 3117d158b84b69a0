// wane for C++17: a header-only layer over wane.h, whose comments give each call's rules.
// docs/cpp.md is the guide.
//
//     auto db = wane::Db::open("maxmemory 256mb\nmaxmemory-policy allkeys-lru");
//     db.set("session:42", token, 30min);
//     if (auto value = db.get("session:42")) send(value->view());
//
// A call that can fail throws wane::Error, unless its last argument is a std::error_code: see
// OnError. Any threads may make const calls at once, on the same object too.
//
// SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef WANE_HPP
#define WANE_HPP

#include "wane.h"

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <forward_list>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <utility>
#include <vector>

#if defined(__SANITIZE_THREAD__)
#define WANE_DETAIL_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define WANE_DETAIL_TSAN
#endif
#endif
#ifdef WANE_DETAIL_TSAN
#include <sanitizer/tsan_interface.h>
#endif

namespace wane {

class ChangeStream;
class Db;
class Event;
class Import;
class Replica;
class Subscription;
class Value;

// ==== Errors =====================================================================================

/// The statuses of wane.h that are errors here. More may be added.
enum class Errc : wane_status {
    timed_out = WANE_TIMED_OUT,
    invalid = WANE_ERR_INVALID,
    out_of_memory = WANE_ERR_OOM,
    short_buffer = WANE_ERR_SHORT_BUFFER,
    busy = WANE_ERR_BUSY,
    io = WANE_ERR_IO,
    corrupt = WANE_ERR_CORRUPT,
    read_only = WANE_ERR_READONLY,
    forked = WANE_ERR_FORKED,
    internal = WANE_ERR_INTERNAL,
    not_integer = WANE_ERR_NOT_INTEGER,
    wrong_type = WANE_ERR_WRONG_TYPE,
    fell_behind = WANE_ERR_FELL_BEHIND,
};

/// Categories are compared by address, so shared libraries must share this one.
[[gnu::visibility("default")]] inline const std::error_category &category() noexcept {
    struct Category : std::error_category {
        const char *name() const noexcept override { return "wane"; }
        std::string message(int status) const override { return wane_status_name(status); }
        std::error_condition default_error_condition(int status) const noexcept override {
            switch (status) {
            case WANE_TIMED_OUT: return std::errc::timed_out;
            case WANE_ERR_INVALID: return std::errc::invalid_argument;
            case WANE_ERR_OOM: return std::errc::not_enough_memory;
            case WANE_ERR_BUSY: return std::errc::resource_unavailable_try_again;
            case WANE_ERR_IO: return std::errc::io_error;
            default: return {status, *this};
            }
        }
    };
    // Never destroyed, since static destructors may still report errors.
    static const union Lasting {
        Category category;
        Lasting() : category() {}
        ~Lasting() {}
    } lasting;
    return lasting.category;
}

inline std::error_code make_error_code(Errc error) noexcept {
    return {static_cast<int>(error), category()};
}

/// What is thrown. `what()` has the cause in words.
class [[gnu::visibility("default")]] Error : public std::system_error {
public:
    using std::system_error::system_error;
};

namespace detail {
/// The last error of this thread, if this header found it rather than the library.
inline thread_local const char *own_error = nullptr;
} // namespace detail

/// The cause of this thread's last error in words. It lasts until the thread's next one.
inline const char *last_error() noexcept {
    return detail::own_error ? detail::own_error : wane_last_error();
}

/// The last parameter of each call that can fail. Given a std::error_code, the call sets or
/// clears that, and on an error returns an empty result. Left out, an error throws Error; with
/// -fno-exceptions it prints the cause and aborts.
class OnError {
public:
    OnError() noexcept = default;
    OnError(std::error_code &code) noexcept : code_(&code) {}

private:
    friend class ChangeStream;
    friend class Db;
    friend class Import;
    friend class Replica;
    friend class Subscription;

    /// Reports an error if `status` is one, and says whether it is OK.
    bool ok(wane_status status) const {
        if (status < 0) return fail(static_cast<Errc>(status));
        if (code_) code_->clear();
        return status == WANE_OK;
    }

    /// Returns false, if it returns.
    [[gnu::cold]] bool fail(Errc error, const char *own_cause = nullptr) const {
        detail::own_error = own_cause;
        if (code_) {
            *code_ = make_error_code(error);
            return false;
        }
#ifdef __cpp_exceptions
        throw Error(make_error_code(error), last_error());
#else
        std::fprintf(stderr, "wane: unhandled error: %s\n", last_error());
        std::abort();
#endif
    }

    std::error_code *code_ = nullptr;
};

// ==== Plumbing ===================================================================================

namespace detail {

template <auto release> struct Releaser {
    template <class T> void operator()(T *handle) const noexcept { release(handle); }
};
template <class T, auto release> using Handle = std::unique_ptr<T, Releaser<release>>;

inline std::string_view view(const void *bytes, std::size_t len) noexcept {
    return {static_cast<const char *>(bytes), len};
}

inline std::optional<std::string_view> view_if_any(const void *bytes, std::size_t len) noexcept {
    return bytes ? std::optional(view(bytes, len)) : std::nullopt;
}

enum class Round { down, up };

/// Saturates, and counts NaN as too large.
template <class Rep, class Period>
constexpr std::int64_t millis(std::chrono::duration<Rep, Period> time, Round round) {
    const auto rough = std::chrono::duration<long double, std::milli>(time).count();
    if (!(rough < 9.2e18L)) return INT64_MAX;
    if (rough < -9.2e18L) return INT64_MIN;
    return round == Round::up ? std::chrono::ceil<std::chrono::milliseconds>(time).count()
                              : std::chrono::floor<std::chrono::milliseconds>(time).count();
}

/// Carries `F` through a C callback, and its exception around the library rather than through.
template <class F> class Callback {
public:
    explicit Callback(F function) : function_(std::move(function)) {}

    /// After an exception, further calls do nothing.
    template <class... Args> static wane_status call(void *context, Args... args) noexcept {
        auto &self = *static_cast<Callback *>(context);
        if (self.thrown_) return WANE_NOT_APPLIED;
#ifdef __cpp_exceptions
        try {
            return self.function_(args...);
        } catch (...) {
            self.thrown_ = std::current_exception();
            return WANE_NOT_APPLIED;
        }
#else
        return self.function_(args...);
#endif
    }

    template <class... Args> static void call_void(void *context, Args... args) noexcept {
        call(context, args...);
    }

    /// Throws what the function threw, or else passes `status` on.
    wane_status finish(wane_status status) const {
        if (thrown_) std::rethrow_exception(thrown_);
        return status;
    }

private:
    F function_;
    std::exception_ptr thrown_;
};

/// The single-pass iterator over what `next()` gives, until that is empty.
template <class T, class Source> class Iterator {
public:
    using iterator_category = std::input_iterator_tag;
    using value_type = T;
    using difference_type = std::ptrdiff_t;
    using pointer = T *;
    using reference = T &;

    Iterator() = default;
    explicit Iterator(Source source)
        : state_(std::make_shared<State>(State{std::move(source), std::nullopt})) {
        ++*this;
    }

    T &operator*() const { return *state_->current; }
    T *operator->() const { return &**this; }
    Iterator &operator++() {
        state_->current.reset(); // before a wait, so that it holds nothing meanwhile
        state_->current = state_->source.next();
        if (!state_->current) state_.reset();
        return *this;
    }
    std::optional<T> operator++(int) {
        std::optional<T> old = std::move(state_->current);
        ++*this;
        return old;
    }
    friend bool operator==(const Iterator &a, const Iterator &b) { return a.state_ == b.state_; }
    friend bool operator!=(const Iterator &a, const Iterator &b) { return a.state_ != b.state_; }

private:
    struct State {
        Source source;
        std::optional<T> current;
    };
    std::shared_ptr<State> state_;
};

template <class T, class Source> class Range {
public:
    using iterator = Iterator<T, Source>;
    explicit Range(Source source) : source_(std::move(source)) {}
    iterator begin() const { return iterator(source_); }
    iterator end() const { return {}; }

private:
    Source source_;
};

// ThreadSanitizer cannot see the library's atomics. These tell it what they guarantee: all that
// came before a write of a key, or a store of an object, is visible to whoever finds it.
#ifdef WANE_DETAIL_TSAN
inline void hand_over(void *place) noexcept { __tsan_release(place); }
inline void take_over(void *place) noexcept { __tsan_acquire(place); }
[[gnu::visibility("default")]] inline void *place_of(std::string_view key) noexcept {
    static std::uint64_t places[4096];
    return &places[std::hash<std::string_view>()(key) % std::size(places)];
}
#else
inline void hand_over(void *) noexcept {}
inline void take_over(void *) noexcept {}
inline void *place_of(std::string_view) noexcept { return nullptr; }
#endif

/// What the library holds of a host object.
template <class T> struct Box {
    std::shared_ptr<T> object;
    char readers = 0;

    /// An address is a tag that needs no RTTI, and that no two types share.
    static std::uint64_t tag() noexcept {
        static char mark;
        return reinterpret_cast<std::uintptr_t>(&mark);
    }

    static std::shared_ptr<T> open(const wane_value *value) noexcept {
        auto *box = static_cast<Box *>(wane_value_object(value, tag()));
        if (!box) return nullptr;
        take_over(box);
        std::shared_ptr<T> object = box->object;
        hand_over(&box->readers);
        return object;
    }

    static void destroy(void *pointer) noexcept {
        auto *box = static_cast<Box *>(pointer);
        take_over(box);
        take_over(&box->readers);
        delete box;
    }
};

/// Whether a range's elements stay in place after its iterator has moved on.
template <class Cursor, class = void> inline constexpr bool keeps_elements = false;
template <class Cursor>
inline constexpr bool keeps_elements<
    Cursor, std::enable_if_t<std::is_base_of_v<
                std::forward_iterator_tag, typename std::iterator_traits<Cursor>::iterator_category>>> =
    std::is_lvalue_reference_v<decltype(*std::declval<Cursor>())>;

/// Keys or values as the batch calls take them.
struct ByteArrays {
    std::vector<const void *> starts;
    std::vector<std::size_t> lens;
    /// Of elements that a range makes as it goes, such as a scan's keys.
    std::forward_list<std::string> copies;

    ByteArrays() = default;
    template <class Range> explicit ByteArrays(const Range &range) {
        for (const auto &element : range) add(range, element);
    }

    template <class Range> void add(const Range &range, std::string_view bytes) {
        if (!keeps_elements<decltype(std::begin(range))>) bytes = copies.emplace_front(bytes);
        starts.push_back(bytes.data());
        lens.push_back(bytes.size());
    }

    void *place(std::size_t index) const { return place_of(view(starts[index], lens[index])); }
};

inline bool has_nul(std::string_view text) noexcept { return text.find('\0') != text.npos; }
inline constexpr const char *nul_in_text = "a name, path or setting has a NUL byte in it";

template <class T> inline constexpr bool is_optional = false;
template <class T> inline constexpr bool is_optional<std::optional<T>> = true;

} // namespace detail

// ==== Time =======================================================================================

/// A deadline. It reaches further than system_clock::time_point, to which it converts.
using TimePoint = std::chrono::time_point<std::chrono::system_clock, std::chrono::milliseconds>;

/// When a key goes: after any duration, rounded up to milliseconds, or at any system_clock time.
class Expiry {
public:
    template <class Rep, class Period>
    constexpr Expiry(std::chrono::duration<Rep, Period> ttl)
        : unit_(WANE_PX), time_(detail::millis(ttl, detail::Round::up)) {}

    template <class Duration>
    constexpr Expiry(std::chrono::time_point<std::chrono::system_clock, Duration> deadline)
        : unit_(WANE_PXAT),
          time_(detail::millis(deadline.time_since_epoch(), detail::Round::down)) {}

private:
    friend class Db;
    friend class LoadOptions;
    friend class SetOptions;
    friend class Update;
    /// None.
    constexpr Expiry() : unit_(0), time_(0) {}

    std::uint32_t unit_;
    std::int64_t time_;
};

/// How long to wait, in real time: any duration, or by default no limit. Less than zero is zero.
class Timeout {
public:
    constexpr Timeout() = default;
    template <class Rep, class Period>
    constexpr Timeout(std::chrono::duration<Rep, Period> time)
        : ms_(time < time.zero() ? 0 : detail::millis(time, detail::Round::up)) {}

private:
    friend class ChangeStream;
    friend class Db;
    friend class Subscription;
    std::int64_t ms_ = WANE_FOREVER;
};

struct Ttl {
    bool exists = false;
    /// Empty if the key is absent or has no deadline.
    std::optional<std::chrono::milliseconds> left;
};

struct ExpireTime {
    bool exists = false;
    /// Empty if the key is absent or has no deadline.
    std::optional<TimePoint> at;
};

// ==== Options and outcomes =======================================================================

enum class Outcome : wane_status {
    applied = WANE_OK,
    not_found = WANE_NOT_FOUND,
    /// A condition did not hold, or there was an error.
    not_applied = WANE_NOT_APPLIED,
};

/// Who frees the keys of a flush: as `lazyfree-lazy-user-flush` says, the caller, or the free
/// thread.
enum class Flush : std::uint32_t { configured = 0, sync = WANE_SYNC, async = WANE_ASYNC };

namespace detail {
/// Flags that are built up by methods, each of which returns a changed copy.
template <class Self> class Flags {
protected:
    Self with(std::uint32_t add, std::uint32_t drop = 0) const {
        return changed(&Flags::flags_, (flags_ & ~drop) | add);
    }
    Self with_jitter(std::uint32_t percent) const {
        return with(WANE_JITTER_BIT | (percent > 100 ? 101 : percent) << WANE_JITTER_SHIFT,
                    ~0u << WANE_JITTER_SHIFT);
    }
    template <class Member, class T> Self changed(Member member, T &&value) const {
        Self copy = static_cast<const Self &>(*this);
        copy.*member = std::forward<T>(value);
        return copy;
    }

    std::uint32_t flags_ = 0;
};

template <class T> using IfExpiry = std::enable_if_t<std::is_convertible_v<T, Expiry>>;
} // namespace detail

/// The options of SET. A duration or a time point will do for `SetOptions().expiry(...)`.
class [[nodiscard]] SetOptions : detail::Flags<SetOptions> {
public:
    SetOptions() = default;
    template <class T, class = detail::IfExpiry<T>> SetOptions(T expiry) : expiry_(expiry) {}

    SetOptions expiry(Expiry when) const { return changed(&SetOptions::expiry_, when); }
    SetOptions keep_ttl() const { return with(WANE_KEEPTTL); }
    /// Lengthens a TTL by a random share of up to `percent`.
    SetOptions jitter(std::uint32_t percent) const { return with_jitter(percent); }
    SetOptions if_absent() const { return with(WANE_NX); }
    SetOptions if_present() const { return with(WANE_XX); }
    /// Only for Db::set.
    SetOptions if_equals(std::string_view value) const {
        return changed(&SetOptions::expected_, value);
    }

private:
    friend class Db;
    friend Flags;
    std::uint32_t flags() const { return flags_ | expiry_.unit_; }
    Expiry expiry_;
    std::optional<std::string> expected_;
};

/// The conditions of EXPIRE. No deadline counts as the latest.
class [[nodiscard]] ExpireOptions : detail::Flags<ExpireOptions> {
public:
    ExpireOptions() = default;
    ExpireOptions if_persistent() const { return with(WANE_NX); }
    ExpireOptions if_expiring() const { return with(WANE_XX); }
    ExpireOptions if_later() const { return with(WANE_GT); }
    ExpireOptions if_earlier() const { return with(WANE_LT); }
    ExpireOptions if_equals(std::string_view value) const {
        return changed(&ExpireOptions::expected_, value);
    }
    ExpireOptions jitter(std::uint32_t percent) const { return with_jitter(percent); }

private:
    friend class Db;
    friend Flags;
    std::optional<std::string> expected_;
};

/// How Db::get_or_load stores and waits. A duration or a time point will do for the expiry.
class [[nodiscard]] LoadOptions : detail::Flags<LoadOptions> {
public:
    LoadOptions() = default;
    template <class T, class = detail::IfExpiry<T>> LoadOptions(T expiry) : expiry_(expiry) {}

    LoadOptions expiry(Expiry when) const { return changed(&LoadOptions::expiry_, when); }
    LoadOptions jitter(std::uint32_t percent) const { return with_jitter(percent); }
    /// The longest wait for another thread's load, after which the error is Errc::timed_out.
    LoadOptions timeout(Timeout most) const { return changed(&LoadOptions::timeout_, most); }

private:
    friend class Db;
    friend Flags;
    Expiry expiry_;
    Timeout timeout_;
};

class [[nodiscard]] ScanOptions : detail::Flags<ScanOptions> {
public:
    ScanOptions() = default;
    /// As MATCH. An empty pattern matches every key.
    ScanOptions matching(std::string_view pattern) const {
        return changed(&ScanOptions::pattern_, pattern);
    }
    /// About how many keys a page looks at.
    ScanOptions count(std::size_t keys) const { return changed(&ScanOptions::count_, keys); }
    ScanOptions only_persistent() const { return with(WANE_ONLY_PERSISTENT); }
    ScanOptions only_expiring() const { return with(WANE_ONLY_EXPIRING); }

private:
    friend class Db;
    friend Flags;
    std::string pattern_;
    std::size_t count_ = 0;
};

struct ScanPage {
    /// Where to go on, or 0 at the end.
    std::uint64_t next = 0;
    std::vector<std::string> keys;
};

/// What the callback of Db::update decides.
class [[nodiscard]] Update {
public:
    static Update keep() { return Update(Action::keep, {}, {}); }
    static Update del() { return Update(Action::del, {}, {}); }
    /// The key keeps its deadline.
    static Update set(std::string value) { return Update(Action::set, std::move(value), {}); }
    static Update set(std::string value, Expiry expiry) {
        return Update(Action::set, std::move(value), expiry);
    }

private:
    friend class Db;
    enum class Action { keep, del, set };
    Update(Action action, std::string value, Expiry expiry)
        : action_(action), value_(std::move(value)), expiry_(expiry) {}

    Action action_;
    std::string value_;
    Expiry expiry_;
};

// ==== Values =====================================================================================

/// Bytes or a host object. It never changes, holds back nothing else and may outlive its engine.
class Value {
public:
    /// No bytes.
    Value() noexcept = default;
    Value(const Value &other) : Value(copy_of(other.native_handle())) {}
    Value(Value &&) noexcept = default;
    Value &operator=(Value other) noexcept {
        handle_.swap(other.handle_);
        return *this;
    }

    /// Valid while this Value lives. No NUL follows the bytes, and a host object has none.
    std::string_view view() const noexcept { return {data(), size()}; }
    operator std::string_view() const noexcept { return view(); }
    std::string str() const { return std::string(view()); }
    const char *data() const noexcept {
        return handle_ ? static_cast<const char *>(wane_value_data(handle_.get())) : "";
    }
    std::size_t size() const noexcept { return wane_value_len(handle_.get()); }

    bool is_object() const noexcept { return wane_value_is_object(handle_.get()) != 0; }
    /// The host object if it was stored as a T, and otherwise null. `const` may be added to T.
    template <class T> std::shared_ptr<T> object() const noexcept {
        std::shared_ptr<T> found = detail::Box<T>::open(handle_.get());
        if constexpr (std::is_const_v<T>) {
            if (!found) found = object<std::remove_const_t<T>>();
        }
        return found;
    }

    const wane_value *native_handle() const noexcept { return handle_.get(); }

    friend bool operator==(std::string_view a, const Value &b) noexcept { return a == b.view(); }
    friend bool operator==(const Value &a, std::string_view b) noexcept { return a.view() == b; }
    friend bool operator==(const Value &a, const Value &b) noexcept { return a.view() == b.view(); }
    friend bool operator!=(std::string_view a, const Value &b) noexcept { return a != b.view(); }
    friend bool operator!=(const Value &a, std::string_view b) noexcept { return a.view() != b; }
    friend bool operator!=(const Value &a, const Value &b) noexcept { return a.view() != b.view(); }

private:
    friend class Db;
    friend class Event;

    static std::optional<Value> adopt(wane_value *handle) noexcept {
        std::optional<Value> value;
        if (handle) value.emplace().handle_.reset(handle);
        return value;
    }
    static Value copy_of(const wane_value *original) noexcept {
        wane_value *handle = nullptr;
        if (original) wane_value_clone(original, &handle);
        return adopt(handle).value_or(Value());
    }

    detail::Handle<wane_value, wane_value_free> handle_;
};

struct SetGet {
    bool stored = false;
    /// The value that was there, whether or not the new one was stored.
    std::optional<Value> old;
};

// ==== Events =====================================================================================

/// Classes of event, to be joined with `|`.
enum class Events : std::uint32_t {
    generic = WANE_CLASS_GENERIC,
    string = WANE_CLASS_STRING,
    expired = WANE_CLASS_EXPIRED,
    evicted = WANE_CLASS_EVICTED,
    key_miss = WANE_CLASS_KEYMISS,
    new_key = WANE_CLASS_NEW,
    overwritten = WANE_CLASS_OVERWRITTEN,
    all = WANE_CLASS_ALL,
};

constexpr Events operator|(Events a, Events b) noexcept {
    return static_cast<Events>(static_cast<std::uint32_t>(a) | static_cast<std::uint32_t>(b));
}

/// More may be added.
enum class EventKind : std::uint32_t {
    expired = WANE_EVENT_EXPIRED,
    evicted = WANE_EVENT_EVICTED,
    del = WANE_EVENT_DEL,
    overwritten = WANE_EVENT_OVERWRITTEN,
    new_key = WANE_EVENT_NEW,
    set = WANE_EVENT_SET,
    expire = WANE_EVENT_EXPIRE,
    persist = WANE_EVENT_PERSIST,
    incr_by = WANE_EVENT_INCRBY,
    append = WANE_EVENT_APPEND,
    key_miss = WANE_EVENT_KEYMISS,
};

/// Why a value left. More may be added.
enum class Cause : std::uint32_t {
    none = WANE_CAUSE_NONE,
    expired = WANE_CAUSE_EXPIRED,
    evicted = WANE_CAUSE_EVICTED,
    deleted = WANE_CAUSE_DELETED,
    replaced = WANE_CAUSE_REPLACED,
};

/// What to subscribe to. Events will do for `Filter(events)`.
class [[nodiscard]] Filter : detail::Flags<Filter> {
public:
    Filter(Events classes) : classes_(static_cast<std::uint32_t>(classes)) {}
    /// The classes that `notify-keyspace-events` names, now and after any change.
    static Filter configured() { return Filter(Events{}).with(WANE_CONFIGURED); }

    Filter all_databases() const { return with(WANE_ALL_DATABASES); }
    Filter prefix(std::string_view start) const { return changed(&Filter::prefix_, start); }
    /// The bytes that may wait. A full queue drops events and counts them.
    Filter capacity(std::size_t bytes) const { return changed(&Filter::capacity_, bytes); }
    /// Due keys stay hidden until there is room for their `expired` events.
    Filter lossless() const { return with(WANE_LOSSLESS); }

private:
    friend class Db;
    friend Flags;
    std::uint32_t classes_;
    std::string prefix_;
    std::size_t capacity_ = 0;
};

/// What happened to one key. It may outlive its engine.
class Event {
public:
    EventKind kind() const noexcept { return static_cast<EventKind>(wane_event_kind(get())); }
    /// Redis's name for the kind, such as "expired".
    std::string_view name() const noexcept { return wane_event_name(get()); }
    Cause cause() const noexcept { return static_cast<Cause>(wane_event_cause(get())); }
    std::uint32_t database() const noexcept { return wane_event_database(get()); }
    /// Valid while this Event lives.
    std::string_view key() const noexcept {
        return detail::view(wane_event_key(get()), wane_event_key_len(get()));
    }
    /// The value that left, if the event is a removal.
    std::optional<Value> value() const noexcept {
        const wane_value *value = wane_event_value(get());
        return value ? std::optional(Value::copy_of(value)) : std::nullopt;
    }
    /// The deadline that a removed value had, or that the key has after any other event.
    std::optional<TimePoint> deadline() const noexcept {
        const std::chrono::milliseconds time(wane_event_deadline(get()));
        return time.count() < 0 ? std::nullopt : std::optional(TimePoint(time));
    }

    const wane_event *native_handle() const noexcept { return get(); }

private:
    friend class Subscription;
    explicit Event(wane_event *handle) noexcept : handle_(handle) {
        detail::take_over(detail::place_of(key()));
    }
    const wane_event *get() const noexcept { return handle_.get(); }

    detail::Handle<wane_event, wane_event_free> handle_;
};

/// A queue of events. Copies share it, and each event goes to one receiver. It does not keep the
/// engine running. A range-for over it waits for each event, and ends when the engine stops.
class Subscription {
    struct Source {
        std::shared_ptr<wane_subscription> handle;
        Timeout timeout;
        OnError on_error;

        std::optional<Event> next() const {
            wane_event *event = nullptr;
            const wane_status status = wane_recv(handle.get(), timeout.ms_, &event);
            const bool stopped = handle && status == WANE_ERR_INVALID;
            return adopt(on_error.ok(stopped ? WANE_TIMED_OUT : status) ? event : nullptr);
        }
    };

public:
    using Range = detail::Range<Event, Source>;

    Subscription() noexcept = default;
    explicit operator bool() const noexcept { return handle_ != nullptr; }

    /// The next event, or nothing after `timeout`. Once the engine has stopped and the queue is
    /// empty, the error is Errc::invalid.
    [[nodiscard]] std::optional<Event> recv(Timeout timeout = {}, OnError on_error = {}) const {
        wane_event *event = nullptr;
        on_error.ok(wane_recv(handle_.get(), timeout.ms_, &event));
        return adopt(event);
    }

    /// Up to `most` events. It waits only for the first.
    [[nodiscard]] std::vector<Event> recv_many(std::size_t most, Timeout timeout = {},
                                               OnError on_error = {}) const {
        std::vector<wane_event *> handles(most < WANE_MAX_BATCH ? most : WANE_MAX_BATCH);
        std::vector<Event> events;
        events.reserve(handles.size());
        std::size_t count = 0;
        on_error.ok(
            wane_recv_many(handle_.get(), timeout.ms_, handles.data(), handles.size(), &count));
        for (std::size_t i = 0; i < count; i++) events.push_back(Event(handles[i]));
        return events;
    }

    /// A range that ends when no event comes within `timeout`, or the engine stops.
    [[nodiscard]] Range events(Timeout timeout, OnError on_error = {}) const {
        return Range({handle_, timeout, on_error});
    }
    Range::iterator begin() const { return events({}).begin(); }
    Range::iterator end() const { return {}; }

    /// For poll or epoll: readable while events wait. Never read from it or close it.
    [[nodiscard]] int fd(OnError on_error = {}) const {
        int descriptor = -1;
        on_error.ok(wane_subscription_fd(handle_.get(), &descriptor));
        return descriptor;
    }

    /// How many events were dropped because the queue was full.
    [[nodiscard]] std::uint64_t dropped(OnError on_error = {}) const {
        std::uint64_t count = 0;
        on_error.ok(wane_subscription_dropped(handle_.get(), &count));
        return count;
    }

    wane_subscription *native_handle() const noexcept { return handle_.get(); }

private:
    friend class Db;
    static std::optional<Event> adopt(wane_event *event) noexcept {
        return event ? std::optional(Event(event)) : std::nullopt;
    }

    std::shared_ptr<wane_subscription> handle_;
};

// ==== Importing a redis.conf =====================================================================

struct Setting {
    std::string name, value;
};

/// A directive that is not wane's, without its values, which may be passwords.
struct PassedOver {
    std::string file;
    std::size_t line = 0;
    std::string name;
};

/// What was found in a redis.conf or valkey.conf. Copies share it.
class Import {
public:
    Import() noexcept = default;
    explicit operator bool() const noexcept { return handle_ != nullptr; }

    [[nodiscard]] static Import read(const std::string &path, OnError on_error = {}) {
        wane_import *handle = nullptr;
        if (detail::has_nul(path)) on_error.fail(Errc::invalid, detail::nul_in_text);
        else on_error.ok(wane_import_read(path.c_str(), &handle));
        return Import(handle);
    }

    /// What was taken and what was passed over, as text for people.
    std::string report() const { return wane_import_report(handle_.get()); }

    std::vector<Setting> taken() const {
        std::vector<Setting> all;
        const char *name = nullptr, *value = nullptr;
        while (handle_ && wane_import_taken(handle_.get(), all.size(), &name, &value) == WANE_OK) {
            all.push_back({name, value});
        }
        return all;
    }

    std::vector<PassedOver> passed_over() const {
        std::vector<PassedOver> all;
        const char *file = nullptr, *name = nullptr;
        std::size_t line = 0;
        while (handle_ &&
               wane_import_passed_over(handle_.get(), all.size(), &file, &line, &name) == WANE_OK) {
            all.push_back({file, line, name});
        }
        return all;
    }

    const wane_import *native_handle() const noexcept { return handle_.get(); }

private:
    friend class Db;
    explicit Import(wane_import *handle) {
        if (handle) handle_.reset(handle, wane_import_free);
    }

    std::shared_ptr<wane_import> handle_;
};

// ==== Dumps and replicas =========================================================================

class [[nodiscard]] RdbOptions : detail::Flags<RdbOptions> {
public:
    RdbOptions() = default;
    /// Passes over keys that are not strings, rather than refuse the file.
    RdbOptions skip_other_types() const { return with(WANE_SKIP_OTHER_TYPES); }

private:
    friend class Db;
    friend Flags;
};

struct Saved {
    std::uint64_t keys = 0;
    /// Host objects, which cannot be saved.
    std::uint64_t skipped_objects = 0;
};

struct Loaded {
    std::uint64_t keys = 0;
    /// Left out as expired, or as not strings.
    std::uint64_t expired = 0, skipped = 0;
    /// Evicted during the load.
    std::uint64_t evicted = 0;
};

/// Every database of an engine and then its changes, as RESP commands. For one thread at a time.
/// It does not keep the engine running.
class ChangeStream {
public:
    ChangeStream() noexcept = default;
    explicit operator bool() const noexcept { return handle_ != nullptr; }

    /// Puts the next bytes into `buffer`, and says how many. 0 means that none came within
    /// `timeout`: everything written before the call has been given out. The stream ends with
    /// Errc::fell_behind, or with Errc::invalid once the engine has stopped.
    [[nodiscard]] std::size_t read(void *buffer, std::size_t size, Timeout timeout = {},
                                   OnError on_error = {}) {
        std::size_t len = 0;
        on_error.ok(wane_stream_read(handle_.get(), timeout.ms_, buffer, size, &len));
        return len;
    }

    /// For poll or epoll: readable while bytes wait. Never read from it or close it.
    [[nodiscard]] int fd(OnError on_error = {}) const {
        int descriptor = -1;
        on_error.ok(wane_stream_fd(handle_.get(), &descriptor));
        return descriptor;
    }

    wane_stream *native_handle() const noexcept { return handle_.get(); }

private:
    friend class Db;
    explicit ChangeStream(wane_stream *handle) noexcept : handle_(handle) {}

    detail::Handle<wane_stream, wane_stream_close> handle_;
};

/// Applies one stream, from its first byte, to the engine that made it. For one thread at a time.
/// It does not keep the engine running.
class Replica {
public:
    Replica() noexcept = default;
    explicit operator bool() const noexcept { return handle_ != nullptr; }

    /// The bytes may be cut anywhere. After an error, start again with a new Replica and stream.
    void apply(std::string_view bytes, OnError on_error = {}) {
        on_error.ok(wane_replica_apply(handle_.get(), bytes.data(), bytes.size()));
    }

    /// Whether the stream's snapshot has arrived whole. Until then, keys may be missing.
    [[nodiscard]] bool is_synced(OnError on_error = {}) {
        return on_error.ok(wane_replica_synced(handle_.get()));
    }

    wane_replica *native_handle() const noexcept { return handle_.get(); }

private:
    friend class Db;
    explicit Replica(wane_replica *handle) noexcept : handle_(handle) {}

    detail::Handle<wane_replica, wane_replica_close> handle_;
};

// ==== The log ====================================================================================

/// More may be added.
enum class LogLevel : std::uint32_t {
    error = WANE_LOG_ERROR,
    warning = WANE_LOG_WARNING,
    notice = WANE_LOG_NOTICE,
};

/// Gets one line, on any thread. An exception from it is dropped.
using Log = std::function<void(LogLevel, std::string_view)>;

namespace detail {
/// Every log callback that an engine has had: a replaced one may still be running.
class Logs {
public:
    struct Node {
        Log log;
        std::unique_ptr<Node> older;
    };

    ~Logs() {
        for (std::unique_ptr<Node> node(newest_); node;) node = std::move(node->older);
    }

    Node *add(Log log) {
        auto *node = new Node{std::move(log), nullptr};
        node->older.reset(newest_.exchange(node));
        hand_over(node);
        return node;
    }

    static void write(void *context, std::uint32_t level, const char *message) noexcept {
        take_over(context);
        Callback callback([&] {
            const Log &log = static_cast<Node *>(context)->log;
            if (log) log(static_cast<LogLevel>(level), message);
            return WANE_OK;
        });
        callback.call(&callback);
    }

private:
    std::atomic<Node *> newest_{nullptr};
};
} // namespace detail

// ==== Databases ==================================================================================

/// One database of an engine. Copies share it; the engine stops with its last Db.
class Db {
    struct KeySource;

public:
    using Keys = detail::Range<std::string, KeySource>;

    /// No database: each call gives Errc::invalid.
    Db() noexcept = default;
    explicit operator bool() const noexcept { return handle_ != nullptr; }

    // ---- Opening and closing

    /// Starts an engine with settings in redis.conf syntax, and gives its database 0.
    [[nodiscard]] static Db open(const std::string &config = {}, OnError on_error = {}) {
        return open_with(config, {}, {}, on_error);
    }

    /// The same from the settings of `imported`, which `config` overrides, with a log from the
    /// start. Each may be empty.
    [[nodiscard]] static Db open_with(const std::string &config, const Import &imported,
                                      Log log = {}, OnError on_error = {}) {
        if (!is_text(config, on_error)) return {};
        auto logs = std::make_shared<detail::Logs>();
        void *context = log ? logs->add(std::move(log)) : nullptr;
        wane_db *handle = nullptr;
        on_error.ok(wane_open_with(config.c_str(), imported.native_handle(),
                                   context ? detail::Logs::write : nullptr, context, &handle));
        return Db(handle, logs);
    }

    [[nodiscard]] Db select(std::uint32_t database, OnError on_error = {}) const {
        return Db(result<wane_db *>(on_error, wane_select, database), logs_);
    }

    [[nodiscard]] std::uint32_t index(OnError on_error = {}) const {
        return result<std::uint32_t>(on_error, wane_index);
    }

    /// `log` is kept until the engine's last Db is gone, so it must not own one.
    void set_log(Log log, OnError on_error = {}) const {
        void *context = handle_ ? logs_->add(std::move(log)) : nullptr;
        on_error.ok(wane_set_log(native_handle(), detail::Logs::write, context));
    }

    /// Stops the engine now, for all its handles.
    void shutdown(OnError on_error = {}) const { on_error.ok(wane_shutdown(native_handle())); }

    /// For calls of wane.h. Do not close it, nor keep a handle made from it past the last Db.
    wane_db *native_handle() const noexcept { return handle_.get(); }

    // ---- Reading

    [[nodiscard]] std::optional<Value> get(std::string_view key, OnError on_error = {}) const {
        wane_value *value = nullptr;
        on_error.ok(reading(wane_get_value, key, &value));
        return Value::adopt(value);
    }

    /// Copies the value into `out`, whose memory is reused. False, with `out` untouched, for a
    /// miss.
    [[nodiscard]] bool get_into(std::string_view key, std::string &out,
                                OnError on_error = {}) const {
        return read(
            key, [&](std::string_view value) { out.assign(value); }, on_error);
    }

    /// Lends the value to `visit(std::string_view)`, and says whether there was one. Nothing that
    /// any thread removes is freed until `visit` returns, so keep it short.
    template <class F> bool read(std::string_view key, F &&visit, OnError on_error = {}) const {
        detail::Callback callback([&](const void *bytes, std::size_t len) {
            detail::take_over(detail::place_of(key));
            visit(detail::view(bytes, len));
            return WANE_OK;
        });
        const wane_read_fn lend = decltype(callback)::call_void;
        return on_error.ok(callback.finish(reading(wane_read, key, lend, &callback)));
    }

    /// One result for each of a range of keys, faster than one by one.
    template <class Range = std::initializer_list<std::string_view>>
    [[nodiscard]] std::vector<std::optional<Value>> get_many(const Range &keys,
                                                             OnError on_error = {}) const {
        const detail::ByteArrays arrays(keys);
        std::vector<wane_value *> handles(arrays.lens.size());
        std::vector<std::optional<Value>> values(handles.size());
        on_error.ok(wane_get_many(native_handle(), arrays.starts.data(), arrays.lens.data(),
                                  handles.size(), handles.data()));
        for (std::size_t i = 0; i < handles.size(); i++) {
            detail::take_over(arrays.place(i));
            values[i] = Value::adopt(handles[i]);
        }
        return values;
    }

    /// Calls `visit(std::size_t index, std::optional<std::string_view>)` for each key, as `read`.
    template <class Range = std::initializer_list<std::string_view>, class F>
    void read_many(const Range &keys, F &&visit, OnError on_error = {}) const {
        const detail::ByteArrays arrays(keys);
        detail::Callback callback([&](std::size_t i, const void *bytes, std::size_t len) {
            detail::take_over(arrays.place(i));
            visit(i, detail::view_if_any(bytes, len));
            return WANE_OK;
        });
        on_error.ok(callback.finish(wane_read_many(native_handle(), arrays.starts.data(),
                                                   arrays.lens.data(), arrays.lens.size(),
                                                   decltype(callback)::call_void, &callback)));
    }

    [[nodiscard]] bool exists(std::string_view key, OnError on_error = {}) const {
        return on_error.ok(reading(wane_exists, key));
    }

    bool touch(std::string_view key, OnError on_error = {}) const {
        return on_error.ok(reading(wane_touch, key));
    }

    [[nodiscard]] std::optional<std::size_t> strlen(std::string_view key,
                                                    OnError on_error = {}) const {
        return property<std::size_t>(on_error, wane_strlen, key);
    }

    [[nodiscard]] std::optional<std::chrono::seconds> idle_time(std::string_view key,
                                                                OnError on_error = {}) const {
        const auto seconds = property<std::int64_t>(on_error, wane_idletime, key);
        return seconds ? std::optional(std::chrono::seconds(*seconds)) : std::nullopt;
    }

    /// The LFU counter, 0 to 255. Under another policy the error is Errc::invalid.
    [[nodiscard]] std::optional<std::uint32_t> frequency(std::string_view key,
                                                         OnError on_error = {}) const {
        return property<std::uint32_t>(on_error, wane_freq, key);
    }

    // ---- Writing

    /// Says whether the conditions held. With no expiry and no `keep_ttl`, a deadline is cleared.
    bool set(std::string_view key, std::string_view value, const SetOptions &options = {},
             OnError on_error = {}) const {
        const auto &expected = options.expected_;
        return on_error.ok(expected ? writing(wane_set_if_equals, key, value.data(), value.size(),
                                              expected->data(), expected->size(), options.flags(),
                                              options.expiry_.time_)
                                    : writing(wane_set, key, value.data(), value.size(),
                                              options.flags(), options.expiry_.time_));
    }

    bool set(std::string_view key, std::string_view value, std::error_code &error) const {
        return set(key, value, {}, error);
    }

    /// Sets each of a range of pairs, such as a map, faster than one by one. Gives how many were
    /// stored. The first error ends it, and the pairs before that one stay stored.
    template <class Range = std::initializer_list<std::pair<std::string_view, std::string_view>>>
    std::size_t set_many(const Range &pairs, const SetOptions &options = {},
                         OnError on_error = {}) const {
        if (!has_no_comparison(options, on_error)) return 0;
        detail::ByteArrays keys, values;
        for (const auto &pair : pairs) {
            keys.add(pairs, pair.first);
            values.add(pairs, pair.second);
        }
        for (std::size_t i = 0; i < keys.lens.size(); i++) detail::hand_over(keys.place(i));
        return result<std::size_t>(on_error, wane_set_many, keys.starts.data(), keys.lens.data(),
                                   values.starts.data(), values.lens.data(), keys.lens.size(),
                                   options.flags(), options.expiry_.time_);
    }

    [[nodiscard]] SetGet set_get(std::string_view key, std::string_view value,
                                 const SetOptions &options = {}, OnError on_error = {}) const {
        wane_value *old = nullptr;
        const bool stored = has_no_comparison(options, on_error) &&
                            on_error.ok(writing(wane_set_get, key, value.data(), value.size(),
                                                options.flags(), options.expiry_.time_, &old));
        return {stored, Value::adopt(old)};
    }

    /// Gives the new length.
    std::size_t append(std::string_view key, std::string_view suffix, OnError on_error = {}) const {
        std::size_t len = 0;
        on_error.ok(writing(wane_append, key, suffix.data(), suffix.size(), &len));
        return len;
    }

    /// Gives the sum. An absent key counts as 0.
    std::int64_t incr_by(std::string_view key, std::int64_t delta, OnError on_error = {}) const {
        return incr_by(key, delta, Expiry(), on_error);
    }

    /// The same, with an expiry that is set only if this creates the key.
    std::int64_t incr_by(std::string_view key, std::int64_t delta, Expiry expiry,
                         OnError on_error = {}) const {
        std::int64_t sum = 0;
        on_error.ok(writing(wane_incrby, key, delta, expiry.unit_, expiry.time_, &sum));
        return sum;
    }

    bool del(std::string_view key, OnError on_error = {}) const {
        return on_error.ok(writing(wane_del, key));
    }

    bool unlink(std::string_view key, OnError on_error = {}) const {
        return on_error.ok(writing(wane_unlink, key));
    }

    Outcome del_if_equals(std::string_view key, std::string_view expected,
                          OnError on_error = {}) const {
        return outcome(writing(wane_del_if_equals, key, expected.data(), expected.size()),
                       on_error);
    }

    [[nodiscard]] std::optional<Value> get_del(std::string_view key, OnError on_error = {}) const {
        return written_value(on_error, wane_getdel, key);
    }

    // ---- Deadlines

    /// Says whether there was a key. A time that is now or past deletes it.
    bool expire(std::string_view key, Expiry expiry, OnError on_error = {}) const {
        return expire_with(key, expiry, {}, on_error) == Outcome::applied;
    }

    Outcome expire_with(std::string_view key, Expiry expiry, const ExpireOptions &options,
                        OnError on_error = {}) const {
        const std::uint32_t flags = options.flags_ | expiry.unit_;
        const auto &expected = options.expected_;
        return outcome(expected ? writing(wane_expire_if_equals, key, expected->data(),
                                          expected->size(), flags, expiry.time_)
                                : writing(wane_expire, key, flags, expiry.time_),
                       on_error);
    }

    Outcome persist(std::string_view key, OnError on_error = {}) const {
        return outcome(writing(wane_persist, key), on_error);
    }

    /// The value and a new deadline in one step, as a sliding session needs.
    [[nodiscard]] std::optional<Value> get_ex(std::string_view key, Expiry expiry,
                                              OnError on_error = {}) const {
        return written_value(on_error, wane_getex, key, expiry.unit_, expiry.time_);
    }

    [[nodiscard]] std::optional<Value> get_persist(std::string_view key,
                                                   OnError on_error = {}) const {
        return written_value(on_error, wane_getex, key, std::uint32_t{WANE_PERSIST}, 0);
    }

    [[nodiscard]] Ttl ttl(std::string_view key, OnError on_error = {}) const {
        const auto ms = property<std::int64_t>(on_error, wane_pttl, key);
        if (!ms || *ms < 0) return {ms.has_value(), std::nullopt};
        return {true, std::chrono::milliseconds(*ms)};
    }

    [[nodiscard]] ExpireTime expire_time(std::string_view key, OnError on_error = {}) const {
        const auto ms = property<std::int64_t>(on_error, wane_pexpiretime, key);
        if (!ms || *ms < 0) return {ms.has_value(), std::nullopt};
        return {true, TimePoint(std::chrono::milliseconds(*ms))};
    }

    // ---- Host objects

    /// Stores a share of `object`, which counts as `size` bytes against `maxmemory`. The engine
    /// lets go of its share on the free thread.
    template <class T>
    bool set_object(std::string_view key, std::shared_ptr<T> object, std::size_t size,
                    const SetOptions &options = {}, OnError on_error = {}) const {
        using Box = detail::Box<T>;
        if (!object) return on_error.fail(Errc::invalid, "the object is null");
        if (!has_no_comparison(options, on_error)) return false;
        auto *box = new Box{std::move(object)};
        detail::hand_over(box);
        return on_error.ok(writing(wane_set_object, key, box, Box::destroy, Box::tag(), size,
                                   options.flags(), options.expiry_.time_));
    }

    /// Null for a miss. For bytes or another type, the error is Errc::wrong_type.
    template <class T>
    [[nodiscard]] std::shared_ptr<T> get_object(std::string_view key, OnError on_error = {}) const {
        const auto value = get(key, on_error);
        auto object = value ? value->template object<T>() : nullptr;
        if (value && !object)
            on_error.fail(Errc::wrong_type, "the key holds no object of that type");
        return object;
    }

    // ---- Updating and loading

    /// Changes a key atomically, as `Update decide(std::optional<std::string_view>)` says, and
    /// says whether anything changed. `decide` runs again if another thread got there first.
    template <class F> bool update(std::string_view key, F &&decide, OnError on_error = {}) const {
        detail::Callback callback([&](const void *bytes, std::size_t len, wane_change *change) {
            detail::take_over(detail::place_of(key));
            const Update decision = decide(detail::view_if_any(bytes, len));
            detail::hand_over(detail::place_of(key));
            // If either call fails, so does wane_update, with its cause.
            if (decision.action_ == Update::Action::del) wane_change_delete(change);
            if (decision.action_ == Update::Action::set) {
                wane_change_set(change, decision.value_.data(), decision.value_.size(),
                                decision.expiry_.unit_, decision.expiry_.time_);
            }
            return WANE_OK;
        });
        const wane_update_fn ask = decltype(callback)::call;
        return on_error.ok(callback.finish(reading(wane_update, key, ask, &callback)));
    }

    /// The value, or on a miss what `load()` returns: text, or an optional of text. Of the threads
    /// that miss one key, one loads and the others wait. If it throws or returns nothing, nothing
    /// is stored and one of them takes over.
    template <class F>
    std::optional<Value> get_or_load(std::string_view key, const LoadOptions &options, F &&load,
                                     OnError on_error = {}) const {
        detail::Callback callback([&](const void *, std::size_t, wane_loaded *loaded) {
            const auto &found = load();
            std::string_view bytes;
            if constexpr (detail::is_optional<std::decay_t<decltype(found)>>) {
                if (!found) return WANE_NOT_FOUND;
                bytes = *found;
            } else {
                bytes = found;
            }
            detail::hand_over(detail::place_of(key));
            wane_loaded_set(loaded, bytes.data(), bytes.size()); // if it fails, so does the load
            return WANE_OK;
        });
        const wane_load_fn ask = decltype(callback)::call;
        wane_value *value = nullptr;
        const wane_status status = callback.finish(
            reading(wane_get_or_load, key, options.flags_ | options.expiry_.unit_,
                    options.expiry_.time_, options.timeout_.ms_, ask, &callback, &value));
        if (status != WANE_TIMED_OUT) on_error.ok(status);
        else on_error.fail(Errc::timed_out, "another thread's load of the key took too long");
        return Value::adopt(value);
    }

    // ---- Whole databases

    /// The number of keys, with stale ones that are not removed yet.
    [[nodiscard]] std::uint64_t size(OnError on_error = {}) const {
        return result<std::uint64_t>(on_error, wane_dbsize);
    }

    /// A range of keys. One that is there throughout comes exactly once; the loop may write.
    [[nodiscard]] Keys scan(ScanOptions options = {}, OnError on_error = {}) const;

    /// One step of a scan. Start at 0, and go on from `next` until that is 0.
    [[nodiscard]] ScanPage scan_page(std::uint64_t cursor, const ScanOptions &options = {},
                                     OnError on_error = {}) const {
        ScanPage page;
        detail::Callback callback([&](const void *key, std::size_t len) {
            detail::take_over(detail::place_of(page.keys.emplace_back(detail::view(key, len))));
            return WANE_OK;
        });
        on_error.ok(callback.finish(wane_scan(
            native_handle(), cursor, options.pattern_.data(), options.pattern_.size(),
            options.count_, options.flags_, decltype(callback)::call_void, &callback, &page.next)));
        return page;
    }

    [[nodiscard]] std::optional<Value> random_key(OnError on_error = {}) const {
        return Value::adopt(result<wane_value *>(on_error, wane_randomkey));
    }

    void flush_db(Flush mode = Flush::configured, OnError on_error = {}) const {
        on_error.ok(wane_flushdb(native_handle(), static_cast<std::uint32_t>(mode)));
    }

    void flush_all(Flush mode = Flush::configured, OnError on_error = {}) const {
        on_error.ok(wane_flushall(native_handle(), static_cast<std::uint32_t>(mode)));
    }

    [[nodiscard]] Subscription subscribe(const Filter &filter, OnError on_error = {}) const {
        Subscription subscription;
        auto *handle = result<wane_subscription *>(on_error, wane_subscribe, filter.classes_,
                                                   filter.prefix_.data(), filter.prefix_.size(),
                                                   filter.capacity_, filter.flags_);
        if (handle) subscription.handle_.reset(handle, wane_unsubscribe);
        return subscription;
    }

    // ---- Settings and statistics

    void config_set(const std::string &name, const std::string &value,
                    OnError on_error = {}) const {
        config_set_many({{name, value}}, on_error);
    }

    /// All of them, or none if one is bad.
    void config_set_many(const std::vector<Setting> &settings, OnError on_error = {}) const {
        std::vector<const char *> names, values;
        for (const Setting &setting : settings) {
            if (!is_text(setting.name, on_error) || !is_text(setting.value, on_error)) return;
            names.push_back(setting.name.c_str());
            values.push_back(setting.value.c_str());
        }
        on_error.ok(
            wane_config_set_many(native_handle(), names.data(), values.data(), names.size()));
    }

    [[nodiscard]] std::string config_get(const std::string &name, OnError on_error = {}) const {
        return is_text(name, on_error) ? text(on_error, wane_config_get, name.c_str()) : "";
    }

    /// Applies a redis.conf to the running engine: all its settings, or none.
    Import import_config(const std::string &path, OnError on_error = {}) const {
        if (!is_text(path, on_error)) return {};
        return Import(result<wane_import *>(on_error, wane_import_config, path.c_str()));
    }

    [[nodiscard]] std::int64_t stat(const std::string &name, OnError on_error = {}) const {
        return is_text(name, on_error) ? result<std::int64_t>(on_error, wane_stat, name.c_str())
                                       : 0;
    }

    [[nodiscard]] std::string info(OnError on_error = {}) const {
        return text(on_error, wane_info);
    }

    [[nodiscard]] std::string prometheus(OnError on_error = {}) const {
        return text(on_error, wane_prometheus);
    }

    // ---- Dumps, the append-only log and replicas

    /// Writes every database to a file that Redis and Valkey can load.
    Saved save_rdb(const std::string &path, OnError on_error = {}) const {
        Saved saved;
        if (!is_text(path, on_error)) return saved;
        on_error.ok(
            wane_save_rdb_with(native_handle(), path.c_str(), &saved.keys, &saved.skipped_objects));
        return saved;
    }

    /// Merges a dump into the databases. A file that fails its checks changes nothing.
    Loaded load_rdb(const std::string &path, OnError on_error = {}) const {
        return load_rdb_with(path, {}, on_error);
    }

    Loaded load_rdb_with(const std::string &path, const RdbOptions &options,
                         OnError on_error = {}) const {
        Loaded loaded;
        if (!is_text(path, on_error)) return loaded;
        on_error.ok(wane_load_rdb_with(native_handle(), path.c_str(), options.flags_, &loaded.keys,
                                       &loaded.expired, &loaded.skipped, &loaded.evicted));
        return loaded;
    }

    /// BGSAVE of the dump that `dbfilename` or a `save` rule configures.
    void save_in_background(OnError on_error = {}) const {
        on_error.ok(wane_save_in_background(native_handle()));
    }

    /// BGREWRITEAOF.
    void rewrite_aof(OnError on_error = {}) const {
        on_error.ok(wane_rewrite_aof(native_handle()));
    }

    /// Returns once every write that has returned is on the disk.
    void sync_aof(OnError on_error = {}) const { on_error.ok(wane_sync_aof(native_handle())); }

    [[nodiscard]] ChangeStream change_stream(OnError on_error = {}) const {
        return ChangeStream(result<wane_stream *>(on_error, wane_stream_open));
    }

    /// REPLICAOF: from now on, other writes give Errc::read_only.
    [[nodiscard]] Replica replicate(OnError on_error = {}) const {
        return Replica(result<wane_replica *>(on_error, wane_replicate));
    }

    /// REPLICAOF NO ONE.
    void promote(OnError on_error = {}) const { on_error.ok(wane_promote(native_handle())); }

    [[nodiscard]] bool is_replica(OnError on_error = {}) const {
        return stat("role", on_error) == 1;
    }

    // ---- Time

    [[nodiscard]] TimePoint now(OnError on_error = {}) const {
        return TimePoint(std::chrono::milliseconds(result<std::int64_t>(on_error, wane_now)));
    }

    /// For `clock manual`.
    void advance_clock(std::chrono::milliseconds step, OnError on_error = {}) const {
        on_error.ok(wane_advance_clock(native_handle(), step.count()));
    }

    /// For `clock manual`. Rounded down to milliseconds.
    template <class Duration>
    void set_clock(std::chrono::time_point<std::chrono::system_clock, Duration> time,
                   OnError on_error = {}) const {
        const std::int64_t ms = detail::millis(time.time_since_epoch(), detail::Round::down);
        on_error.ok(wane_set_clock(native_handle(), ms));
    }

    /// For `background-threads no`: works for about `budget`, and says how soon to call again.
    std::chrono::microseconds tick(std::chrono::microseconds budget, OnError on_error = {}) const {
        return std::chrono::microseconds(result<std::int64_t>(on_error, wane_tick, budget.count()));
    }

private:
    Db(wane_db *handle, const std::shared_ptr<detail::Logs> &logs) : logs_(logs) {
        // The deleter's share keeps the logs until the engine has stopped.
        if (handle) handle_.reset(handle, [logs](wane_db *db) { wane_close(db); });
    }

    template <class Call, class... Args>
    wane_status reading(Call call, std::string_view key, Args... args) const {
        const wane_status status = call(native_handle(), key.data(), key.size(), args...);
        detail::take_over(detail::place_of(key));
        return status;
    }

    template <class Call, class... Args>
    wane_status writing(Call call, std::string_view key, Args... args) const {
        detail::hand_over(detail::place_of(key));
        return reading(call, key, args...);
    }

    /// What `call` puts into its last parameter.
    template <class T, class Call, class... Args>
    T result(OnError on_error, Call call, Args... args) const {
        T out{};
        on_error.ok(call(native_handle(), args..., &out));
        return out;
    }

    template <class T, class Call>
    std::optional<T> property(OnError on_error, Call call, std::string_view key) const {
        T out{};
        return on_error.ok(reading(call, key, &out)) ? std::optional(out) : std::nullopt;
    }

    template <class Call, class... Args>
    std::optional<Value> written_value(OnError on_error, Call call, std::string_view key,
                                       Args... args) const {
        wane_value *value = nullptr;
        on_error.ok(writing(call, key, args..., &value));
        return Value::adopt(value);
    }

    /// The first buffer is roomy, so that a call that succeeds seldom leaves a last error.
    template <class Call, class... Args>
    std::string text(OnError on_error, Call call, Args... args) const {
        for (std::vector<char> buffer(16 << 10);;) {
            std::size_t len = 0;
            const wane_status status =
                call(native_handle(), args..., buffer.data(), buffer.size(), &len);
            if (status != WANE_ERR_SHORT_BUFFER)
                return {buffer.data(), on_error.ok(status) ? len : 0};
            buffer.resize(2 * len);
        }
    }

    static Outcome outcome(wane_status status, OnError on_error) {
        if (on_error.ok(status)) return Outcome::applied;
        return status == WANE_NOT_FOUND ? Outcome::not_found : Outcome::not_applied;
    }

    static bool is_text(const std::string &text, OnError on_error) {
        return !detail::has_nul(text) || on_error.fail(Errc::invalid, detail::nul_in_text);
    }

    static bool has_no_comparison(const SetOptions &options, OnError on_error) {
        return !options.expected_ || on_error.fail(Errc::invalid, "if_equals is only for set");
    }

    std::shared_ptr<detail::Logs> logs_;
    std::shared_ptr<wane_db> handle_;
};

struct Db::KeySource {
    Db db;
    ScanOptions options;
    OnError on_error;
    ScanPage page;
    std::size_t given;
    bool started;

    std::optional<std::string> next() {
        while (given == page.keys.size()) {
            if (std::exchange(started, true) && page.next == 0) return std::nullopt;
            page = db.scan_page(page.next, options, on_error);
            given = 0;
        }
        return std::move(page.keys[given++]);
    }
};

inline Db::Keys Db::scan(ScanOptions options, OnError on_error) const {
    return Keys({*this, std::move(options), on_error, {}, 0, false});
}

/// The version of the library that is loaded, to compare with WANE_VERSION_NUMBER.
inline std::uint32_t version() noexcept { return wane_version(); }
inline std::string_view version_string() noexcept { return wane_version_string(); }

} // namespace wane

template <> struct std::is_error_code_enum<wane::Errc> : std::true_type {};

#undef WANE_DETAIL_TSAN

#endif
