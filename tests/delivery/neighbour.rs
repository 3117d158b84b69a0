//! Another Rust static library in the same host, with its own standard library and unwinder.

#[unsafe(no_mangle)]
pub extern "C" fn neighbour_catches_its_panic() -> i32 {
    let thread = std::thread::spawn(|| std::panic::resume_unwind(Box::new(7)));
    thread.join().is_err().into()
}
