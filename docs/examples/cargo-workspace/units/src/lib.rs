//! Units of length.

const LENGTHS: &[(&str, f64)] = include!(concat!(env!("OUT_DIR"), "/lengths.rs"));

/// How many metres a unit has.
///
/// ```
/// assert_eq!(units::metres("km"), Some(1000.0));
/// ```
pub fn metres(unit: &str) -> Option<f64> {
    let found = LENGTHS.iter().find(|(name, _)| *name == unit);
    found.map(|(_, metres)| *metres)
}

#[test]
fn an_unknown_unit_has_no_length() {
    assert_eq!(metres("kg"), None);
}
