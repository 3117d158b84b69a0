//! The checked-in C header against the one that `build.rs` generates from `src/ffi`.

#[test]
fn the_checked_in_header_matches_the_source() {
    let generated = include_str!(env!("WANE_GENERATED_HEADER"));
    let checked_in = include_str!("../../include/wane.h");

    let advice = "include/wane.h is out of date: run `make header`";
    for (number, (ours, wanted)) in (1..).zip(checked_in.lines().zip(generated.lines())) {
        assert_eq!(ours, wanted, "line {number} of {advice}");
    }
    assert_eq!(
        checked_in.lines().count(),
        generated.lines().count(),
        "{advice}"
    );
}
