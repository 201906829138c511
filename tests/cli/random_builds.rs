//! Random graphs under random edits and interruptions, against a model and a clean build.
//!
//! `GRAPH_TEST_SEEDS` and `GRAPH_TEST_KILLS` ask for longer runs.

use crate::project::{Project, snapshot};
use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};
use std::collections::{BTreeMap, HashSet};
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

const TARGETS: usize = 7;
const FOLDERS: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Rule {
    /// One action for each file of a folder, which keeps only its first byte.
    Each { folder: usize },
    /// Joins a folder's files and other targets' outputs, and keeps only so many bytes.
    Join {
        folder: usize,
        deps: Vec<usize>,
        bytes: usize,
    },
}

type ReportFiles = BTreeMap<String, String>;

struct World {
    random: Rng,
    project: Project,
    rules: Vec<Rule>,
    sources: ReportFiles,
    /// Every action that has run, by all that its result can depend on.
    known: HashSet<(usize, Rule, ReportFiles)>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut world = Self {
            random: Rng::with_seed(seed),
            project: Project::new(""),
            rules: Vec::new(),
            sources: ReportFiles::new(),
            known: HashSet::new(),
        };
        world.rules = (0..TARGETS)
            .map(|target| world.random_rule(target))
            .collect();
        (0..TARGETS).for_each(|target| world.write_rule(&world.project, target));
        (0..8).for_each(|_| world.edit_source());
        world
    }

    fn random_rule(&mut self, target: usize) -> Rule {
        let folder = self.random.usize(..FOLDERS);
        match self.random.u8(..3) {
            0 => Rule::Each { folder },
            _ => Rule::Join {
                folder,
                deps: (0..target).filter(|_| self.random.u8(..3) == 0).collect(),
                bytes: self.random.usize(1..12),
            },
        }
    }

    fn write_rule(&self, project: &Project, target: usize) {
        let body = match &self.rules[target] {
            Rule::Each { folder } => format!(
                r#"each "s{folder}/*"; outputs "{{{{stem}}}}"; run "head" "-c1" "{{{{file}}}}" stdout="{{{{stem}}}}""#
            ),
            Rule::Join {
                folder,
                deps,
                bytes,
            } => {
                let deps: String = deps
                    .iter()
                    .map(|dep| format!(" {{{{//p{dep}:t/*}}}}"))
                    .collect();
                format!(
                    r#"inputs "s{folder}/*"; sh "cat /dev/null{deps} {{{{inputs}}}} > $TMPDIR/all; head -c{bytes} $TMPDIR/all > {{{{out}}}}/joined""#
                )
            }
        };
        project.write(
            format!("targets/p{target}.kdl"),
            format!("build \"t\" {{ {body}; }}"),
        );
    }

    fn edit_source(&mut self) {
        let path = format!("s{}/f{}", self.random.usize(..FOLDERS), self.random.u8(..4));
        if self.random.u8(..4) == 0 && self.sources.remove(&path).is_some() {
            return fs::remove_file(self.project.path(path)).unwrap();
        }
        let content: String = (0..2).map(|_| self.random.char('a'..='c')).collect();
        self.project.write(&path, &content);
        self.sources.insert(path, content);
    }

    fn change_something(&mut self) {
        let target = self.random.usize(..TARGETS);
        let out = self.project.path(format!("graph-out/p{target}/t"));
        match self.random.u8(..10) {
            0 => {
                self.rules[target] = self.random_rule(target);
                self.write_rule(&self.project, target);
            }
            1 => _ = fs::remove_dir_all(out),
            2 => {
                _ = fs::write(
                    out.join(self.random.choice(["joined", "f0", "stray"]).unwrap()),
                    "?",
                )
            }
            3 => _ = fs::remove_file(self.project.path("graph-out/.graph/database")),
            _ => self.edit_source(),
        }
    }

    /// The outputs of `goal`, and how many of the actions that it reaches have never run.
    fn expect(&mut self, goal: usize) -> (ReportFiles, u64) {
        let mut reached = HashSet::from([goal]);
        for target in (0..=goal).rev() {
            if let (true, Rule::Join { deps, .. }) =
                (reached.contains(&target), &self.rules[target])
            {
                reached.extend(deps);
            }
        }
        let (mut outputs, before): (Vec<ReportFiles>, _) = (Vec::new(), self.known.len());
        for (target, rule) in self.rules.iter().enumerate().take(goal + 1) {
            let (Rule::Each { folder } | Rule::Join { folder, .. }) = rule;
            let sources = self
                .sources
                .clone()
                .into_iter()
                .filter(|(path, _)| path.starts_with(&format!("s{folder}/")));
            let mut run = |inputs: ReportFiles| {
                reached
                    .contains(&target)
                    .then(|| self.known.insert((target, rule.clone(), inputs)))
            };
            outputs.push(match rule {
                Rule::Each { .. } => sources
                    .inspect(|file| _ = run(ReportFiles::from([file.clone()])))
                    .map(|(path, content)| (path[3..].to_owned(), content[..1].to_owned()))
                    .collect(),
                Rule::Join { deps, bytes, .. } => {
                    let made = deps.iter().flat_map(|&dep| {
                        outputs[dep]
                            .iter()
                            .map(move |(name, content)| (format!("{dep}/{name}"), content.clone()))
                    });
                    let inputs: ReportFiles = made.chain(sources).collect();
                    let joined = inputs
                        .values()
                        .flat_map(|content| content.chars())
                        .take(*bytes)
                        .collect();
                    run(inputs);
                    ReportFiles::from([("joined".to_owned(), joined)])
                }
            });
        }
        (
            outputs.swap_remove(goal),
            (self.known.len() - before) as u64,
        )
    }

    /// Returns how many actions ran, and how many had to.
    #[track_caller]
    fn build(&mut self, goal: usize) -> (u64, u64) {
        let (expected, needed) = self.expect(goal);
        let executed = self.project.build(&format!("//p{goal}:t"));
        let found = snapshot(&self.project.path(format!("graph-out/p{goal}/t")));
        let found: ReportFiles = found
            .into_iter()
            .map(|(path, (_, bytes))| {
                (
                    path.display().to_string(),
                    String::from_utf8(bytes).unwrap(),
                )
            })
            .collect();
        assert_eq!(found, expected, "{:#?}", self.rules);
        (executed, needed)
    }

    /// Returns whether the signal came before the build's end.
    fn interrupt(&mut self, arguments: &str, signal: Signal, within: Duration) -> bool {
        let mut graph = self
            .project
            .command(arguments)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        // Any moment is a valid one, so nothing depends on this pause.
        thread::sleep(within.mul_f64(self.random.f64()));
        kill_process(Pid::from_child(&graph), signal).unwrap();
        !graph.wait().unwrap().success()
    }

    fn equals_a_clean_build(&self) {
        let clean = Project::new("");
        (0..TARGETS).for_each(|target| self.write_rule(&clean, target));
        self.sources
            .iter()
            .for_each(|(path, content)| _ = clean.write(path, content));
        let [incremental, clean] = [&self.project, &clean].map(|project| {
            project.build("//...");
            (0..TARGETS)
                .map(|target| snapshot(&project.path(format!("graph-out/p{target}/t"))))
                .collect::<Vec<_>>()
        });
        assert_eq!(incremental, clean);
    }
}

fn count(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |count| count.parse().unwrap())
}

#[test]
fn an_incremental_build_equals_a_clean_one_and_runs_only_what_it_must() {
    for seed in 0..count("GRAPH_TEST_SEEDS", 6) {
        println!("seed {seed}");
        let mut world = World::new(seed);
        for _ in 0..25 {
            (0..world.random.usize(..3)).for_each(|_| world.change_something());
            let (goal, is_interrupted) =
                (world.random.usize(3..TARGETS), world.random.u8(..6) == 0);
            if is_interrupted {
                let signal = world.random.choice([Signal::INT, Signal::KILL]).unwrap();
                world.interrupt(
                    &format!("build //p{goal}:t"),
                    signal,
                    Duration::from_millis(30),
                );
            }
            let (executed, needed) = world.build(goal);
            assert!(
                executed == needed || is_interrupted && executed < needed,
                "{executed} ran, {needed} had to"
            );
        }
        world.equals_a_clean_build();
    }
}

#[test]
fn the_build_after_kill_9_is_right() {
    let mut world = World::new(1000);
    let mut kills = 0;
    while kills < count("GRAPH_TEST_KILLS", 10) {
        let start = Instant::now();
        world.project.build("-B //...");
        let whole_build = start.elapsed();
        (0..4).for_each(|_| world.change_something());
        let arguments = world
            .random
            .choice(["build //...", "build -B //..."])
            .unwrap();
        kills += u64::from(world.interrupt(arguments, Signal::KILL, whole_build));
        (0..TARGETS).rev().for_each(|goal| _ = world.build(goal));
    }
    world.equals_a_clean_build();
}
