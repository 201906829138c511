//! The work that every tool is given: copies and checksums, in several shapes.

use std::path::Path;
use std::{fs, io};

const SMALL_FILE: usize = 2 << 10;
const HUGE_FILE: usize = 256 << 20;
const HUGE_FILES: usize = 4;
const COPIES_IN_A_PACKAGE: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Shape {
    /// Packages of ten 2 KB copies and one checksum of those
    Packages,
    /// The same, asked for as `//...`, so that `graph` must vouch for the copies too
    Everything,
    /// The same, but only one package is asked for
    Corner,
    /// Each action copies the output of the one before
    Chain,
    /// One checksum of as many files as the size says
    Wide,
    /// One target for each file, all in one target file
    Flat,
    /// One package of four 256 MB files, whatever the size
    Huge,
}

pub(crate) struct Work {
    pub shape: Shape,
    pub packages: Vec<Package>,
    /// The package and name of the only target that is asked for.
    pub goal: Option<(String, String)>,
    /// A group names the last target of each package, as ninja's default does.
    pub has_group: bool,
    pub file_size: usize,
    /// Commands go through a shell in `graph` too.
    pub in_shell: bool,
    /// Copies are made in a way that no tool can start without a shell.
    pub needs_shell: bool,
}

pub(crate) struct Package {
    pub name: String,
    pub targets: Vec<Target>,
}

pub(crate) struct Target {
    pub name: String,
    pub step: Step,
    /// Changes its command, and not its result.
    pub edition: Option<usize>,
}

pub(crate) enum Step {
    /// Copies each of this many files in the package's source folder.
    CopyEach(usize),
    /// Copies the source of this number.
    CopyOne(usize),
    /// Copies the output of the target before it.
    CopyPrevious,
    /// Sums the outputs of the target before it.
    SumPrevious,
    /// Sums this many sources, which the shell lists.
    SumSources(usize),
}

/// One command, for the tools that list every one.
pub(crate) struct Action {
    pub inputs: Vec<String>,
    pub output: String,
    pub command: Verb,
    pub is_final: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Verb {
    Copy,
    Sum,
    SumFolder(String),
}

impl Work {
    pub(crate) fn new(shape: Shape, size: usize) -> Self {
        let target = |name: &str, step| Target {
            name: name.to_owned(),
            step,
            edition: None,
        };
        let package = |number: usize, targets| Package {
            name: format!("p{number}"),
            targets,
        };
        let copies = |number, count| {
            package(
                number,
                vec![
                    target("copies", Step::CopyEach(count)),
                    target("sum", Step::SumPrevious),
                ],
            )
        };
        let numbered = |step: fn(usize) -> Step| {
            vec![package(
                0,
                (0..size)
                    .map(|number| target(&format!("t{number}"), step(number)))
                    .collect(),
            )]
        };
        let packages = match shape {
            Shape::Packages | Shape::Everything | Shape::Corner => (0..size
                .div_ceil(COPIES_IN_A_PACKAGE + 1))
                .map(|number| copies(number, COPIES_IN_A_PACKAGE))
                .collect(),
            Shape::Chain => numbered(|number| {
                if number == 0 {
                    Step::CopyOne(0)
                } else {
                    Step::CopyPrevious
                }
            }),
            Shape::Flat => numbered(Step::CopyOne),
            Shape::Wide => vec![package(0, vec![target("sum", Step::SumSources(size))])],
            Shape::Huge => vec![copies(0, HUGE_FILES)],
        };
        let goal = match shape {
            Shape::Packages | Shape::Everything | Shape::Flat => None,
            _ => packages[0]
                .targets
                .last()
                .map(|last| (packages[0].name.clone(), last.name.clone())),
        };
        Self {
            shape,
            packages,
            goal,
            has_group: shape == Shape::Packages,
            file_size: if shape == Shape::Huge {
                HUGE_FILE
            } else {
                SMALL_FILE
            },
            in_shell: false,
            needs_shell: false,
        }
    }

    pub(crate) fn sources(&self) -> Vec<String> {
        let inputs = self
            .packages
            .iter()
            .flat_map(Package::actions)
            .flat_map(|(_, action)| action.inputs);
        inputs.filter(|path| path.starts_with("src/")).collect()
    }

    /// Gives a source new content. Equal seeds give equal content.
    pub(crate) fn write_source(&self, path: &Path, seed: u64) -> io::Result<()> {
        let mut content = vec![0; self.file_size];
        fastrand::Rng::with_seed(seed).fill(&mut content);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, content)
    }
}

impl Package {
    pub(crate) fn source(&self, number: usize) -> String {
        format!("src/{}/f{number}.txt", self.name)
    }

    pub(crate) fn actions(&self) -> Vec<(&Target, Action)> {
        let mut all: Vec<(&Target, Action)> = Vec::new();
        let mut previous = 0;
        for target in &self.targets {
            let action = |inputs, name: &str, command| {
                (
                    target,
                    Action {
                        inputs,
                        output: format!("out/{}/{}/{name}", self.name, target.name),
                        command,
                        is_final: true,
                    },
                )
            };
            let start = all.len();
            let mut take_previous = || {
                let taken = all[previous..].iter_mut().map(|(_, action)| {
                    action.is_final = false;
                    action.output.clone()
                });
                taken.collect()
            };
            let actions = match target.step {
                Step::CopyEach(count) => (0..count)
                    .map(|number| {
                        action(
                            vec![self.source(number)],
                            &format!("f{number}.txt"),
                            Verb::Copy,
                        )
                    })
                    .collect(),
                Step::CopyOne(number) => {
                    vec![action(vec![self.source(number)], "copy", Verb::Copy)]
                }
                Step::CopyPrevious => vec![action(take_previous(), "copy", Verb::Copy)],
                Step::SumPrevious => vec![action(take_previous(), "sum", Verb::Sum)],
                Step::SumSources(count) => {
                    vec![action(
                        (0..count).map(|number| self.source(number)).collect(),
                        "sum",
                        Verb::SumFolder(format!("src/{}", self.name)),
                    )]
                }
            };
            all.extend(actions);
            previous = start;
        }
        all
    }
}
