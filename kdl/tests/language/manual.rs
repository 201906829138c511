//! The examples of the reference are real.

use graph_kdl::{format, parse};

#[test]
fn every_example_of_the_reference_is_a_valid_file() {
    let blocks = include_str!("../../../docs/language.md").split("```kdl\n");
    let examples = Vec::from_iter(blocks.skip(1).map(|it| it.split_once("```").unwrap().0));
    assert!(!examples.is_empty());
    // An example that begins with its path can be included.
    let named = examples.iter().filter_map(|source| {
        let path = source.lines().next()?.strip_prefix("// ")?;
        Some((path.to_owned(), parse(path, source.as_bytes()).unwrap()))
    });
    let files = named.collect();
    for source in examples {
        crate::read_among(source, &files).expect(source);
        assert_eq!(format("graph.kdl", source.as_bytes()).unwrap(), source);
    }
}
