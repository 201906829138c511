//! The language, through the crate's public interface.

mod errors;
mod fuzz;
mod includes;
mod limits;
mod lists;
mod manual;
mod shell;
mod syntax;
mod targets;

use graph_kdl::{Diagnostic, Document, Overrides, Package, RootFile, Target, parse};
use std::collections::BTreeMap;

/// Reads `source` as a whole `graph.kdl`.
fn read(source: impl AsRef<[u8]>) -> Result<Package, Vec<Diagnostic>> {
    read_among(source, &BTreeMap::new())
}

/// The same, where it can include these files.
fn read_among(
    source: impl AsRef<[u8]>,
    files: &BTreeMap<String, Document>,
) -> Result<Package, Vec<Diagnostic>> {
    let document = parse("graph.kdl", source.as_ref())?;
    let root = RootFile::load(Some(&document), &Overrides::new(), files)?;
    root.load_package("", &document, files, |target| target)
}

fn only_target(source: &str) -> Target {
    let [target] = read(source).unwrap().targets.try_into().unwrap();
    target
}

/// What a key would hold of them, so without spans.
fn meaning(package: &Package) -> Vec<u8> {
    postcard::to_stdvec(&package.targets).unwrap()
}

/// Joins some of `pieces`, chosen at random.
fn jumble(random: &mut fastrand::Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(..=most))
        .map(|_| pieces[random.usize(..pieces.len())])
        .collect()
}

/// A file that uses most of the language.
const SAMPLE: &str = include_str!("sample.kdl");
