//! The examples of the reference are real.

#[test]
fn every_example_of_the_reference_is_a_valid_file() {
    let examples: Vec<_> = include_str!("../../../docs/language.md")
        .split("```kdl\n")
        .skip(1)
        .collect();
    assert!(!examples.is_empty());
    for example in examples {
        let (source, _) = example.split_once("```").unwrap();
        crate::read(source).expect(source);
        assert_eq!(
            graph_kdl::format("graph.kdl", source.as_bytes()).unwrap(),
            source
        );
    }
}
