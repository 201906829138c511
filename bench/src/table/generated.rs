//! Generated work: copies and checksums, in several shapes.

use super::cases::Case;
use super::checkout::BuildTool;
use super::manifests;
use super::work::{Shape, Work};
use std::path::Path;
use std::{fs, io};

const SMALL_FILE: usize = 2 << 10;
const HUGE_FILES: usize = 4;
const COPIES_IN_A_PACKAGE: usize = 10;

pub(super) struct Generated {
    pub shape: Shape,
    pub packages: Vec<GeneratedPackage>,
    /// The package and name of the only target that is asked for.
    pub goal: Option<(String, String)>,
    file_size: usize,
    /// How many sources have been edited.
    edits: usize,
    /// Commands go through a shell in `graph` too.
    pub in_shell: bool,
    /// Copies are made in a way that no tool can start without a shell.
    pub needs_shell: bool,
}

pub(super) struct GeneratedPackage {
    pub name: String,
    pub targets: Vec<GeneratedTarget>,
}

pub(super) struct GeneratedTarget {
    pub name: String,
    pub step: GeneratedStep,
    /// Changes its command, and not its result.
    pub edition: Option<usize>,
}

pub(super) enum GeneratedStep {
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
pub(super) struct GeneratedAction {
    pub inputs: Vec<String>,
    pub output: String,
    pub command: Verb,
    pub is_final: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Verb {
    Copy,
    Sum,
    SumFolder(String),
}

impl Generated {
    /// `None` for a shape that is not generated. The size of huge files is in megabytes.
    pub(super) fn new(shape: Shape, size: usize) -> Option<Self> {
        let target = |name: &str, step| GeneratedTarget {
            name: name.to_owned(),
            step,
            edition: None,
        };
        let package = |number: usize, targets| GeneratedPackage {
            name: format!("p{number}"),
            targets,
        };
        let copies = |number, count| {
            package(
                number,
                vec![
                    target("copies", GeneratedStep::CopyEach(count)),
                    target("sum", GeneratedStep::SumPrevious),
                ],
            )
        };
        let numbered = |step: fn(usize) -> GeneratedStep| {
            vec![package(
                0,
                (0..size)
                    .map(|number| target(&format!("t{number}"), step(number)))
                    .collect(),
            )]
        };
        let packages = match shape {
            Shape::Packages | Shape::Corner => (0..size.div_ceil(COPIES_IN_A_PACKAGE + 1))
                .map(|number| copies(number, COPIES_IN_A_PACKAGE))
                .collect(),
            Shape::Chain => numbered(|number| {
                if number == 0 {
                    GeneratedStep::CopyOne(0)
                } else {
                    GeneratedStep::CopyPrevious
                }
            }),
            Shape::Flat => numbered(GeneratedStep::CopyOne),
            Shape::Wide => vec![package(
                0,
                vec![target("sum", GeneratedStep::SumSources(size))],
            )],
            Shape::Huge => vec![copies(0, HUGE_FILES)],
            Shape::C => return None,
        };
        let goal = match shape {
            Shape::Packages | Shape::Flat => None,
            _ => packages[0]
                .targets
                .last()
                .map(|last| (packages[0].name.clone(), last.name.clone())),
        };
        Some(Self {
            shape,
            packages,
            goal,
            edits: 0,
            file_size: if shape == Shape::Huge {
                size << 20
            } else {
                SMALL_FILE
            },
            in_shell: false,
            needs_shell: false,
        })
    }

    /// The package of an edit, which must be among those that are asked for.
    fn edited_package(&self, number: usize) -> usize {
        if self.goal.is_some() {
            0
        } else {
            number * 13 % self.packages.len()
        }
    }

    /// Gives a source new content. Equal seeds give equal content.
    fn write_source(&self, path: &Path, seed: u64) -> io::Result<()> {
        let mut content = vec![0; self.file_size];
        fastrand::Rng::with_seed(seed).fill(&mut content);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, content)
    }
}

impl Work for Generated {
    fn write_sources(&self, root: &Path) -> io::Result<()> {
        (self.sources().iter().zip(0..))
            .try_for_each(|(path, seed)| self.write_source(&root.join(path), seed))
    }

    fn sources(&self) -> Vec<String> {
        let inputs = self
            .packages
            .iter()
            .flat_map(GeneratedPackage::actions)
            .flat_map(|(_, action)| action.inputs);
        inputs.filter(|path| path.starts_with("src/")).collect()
    }

    fn manifests(&self, tool: BuildTool) -> Vec<(String, String)> {
        match tool {
            BuildTool::Graph => manifests::graph(self),
            BuildTool::Ninja => manifests::ninja(self),
            BuildTool::Make => manifests::make(self),
            BuildTool::Bazel => manifests::bazel(self),
        }
    }

    fn goal(&self) -> Option<&(String, String)> {
        self.goal.as_ref()
    }

    fn change(&mut self, case: Case, round: usize) {
        match case {
            Case::Edit | Case::Affected => self.edits += 1,
            Case::TargetEdit => {
                let package = self.edited_package(round);
                self.packages[package].targets[0].edition = Some(round + 1);
            }
            Case::ColdShell => self.in_shell = true,
            Case::ColdScript => (self.in_shell, self.needs_shell) = (true, true),
            _ => {}
        }
    }

    fn write_edit(&self, root: &Path) -> io::Result<()> {
        let source = self.packages[self.edited_package(self.edits)].source(0);
        self.write_source(&root.join(source), u64::MAX - self.edits as u64)
    }

    /// What the final outputs hold, without the paths that a checksum names.
    fn results(&self, outputs: &Path) -> io::Result<Vec<Vec<u8>>> {
        let result = |output: &String| {
            let bytes = fs::read(outputs.join(output.trim_start_matches("out/")))?;
            if !output.ends_with("/sum") {
                return Ok(bytes);
            }
            let mut sums: Vec<&[u8]> = bytes
                .split(|&byte| byte == b'\n')
                .filter_map(|line| line.split(|&byte| byte == b' ').next())
                .collect();
            sums.sort_unstable();
            Ok(sums.concat())
        };
        manifests::goals(self).iter().map(result).collect()
    }
}

impl GeneratedPackage {
    pub(super) fn source(&self, number: usize) -> String {
        format!("src/{}/f{number}.txt", self.name)
    }

    pub(super) fn actions(&self) -> Vec<(&GeneratedTarget, GeneratedAction)> {
        let mut all: Vec<(&GeneratedTarget, GeneratedAction)> = Vec::new();
        let mut previous = 0;
        for target in &self.targets {
            let action = |inputs, name: &str, command| {
                (
                    target,
                    GeneratedAction {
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
                GeneratedStep::CopyEach(count) => (0..count)
                    .map(|number| {
                        action(
                            vec![self.source(number)],
                            &format!("f{number}.txt"),
                            Verb::Copy,
                        )
                    })
                    .collect(),
                GeneratedStep::CopyOne(number) => {
                    vec![action(vec![self.source(number)], "copy", Verb::Copy)]
                }
                GeneratedStep::CopyPrevious => vec![action(take_previous(), "copy", Verb::Copy)],
                GeneratedStep::SumPrevious => vec![action(take_previous(), "sum", Verb::Sum)],
                GeneratedStep::SumSources(count) => {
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
