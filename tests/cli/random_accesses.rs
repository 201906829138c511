//! Actions that look at random things, against a model of what each can have seen.

use crate::project::{Project, Ran};
use fastrand::Rng;
use std::collections::{BTreeMap, HashSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

const TARGETS: usize = 8;
/// The first two are never removed, and the last is undeclared.
const FILES: [&str; 5] = ["a.in", "b.in", "c.in", "d.in", "e.other"];

#[derive(Clone, Copy, Debug)]
enum Probe {
    Read(&'static str),
    /// Reads the file that this one names, as a compiler reads a header.
    Include(&'static str),
    IsExecutable(&'static str),
    List,
    ReadLink,
    Tool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct File {
    content: &'static str,
    is_executable: bool,
}

struct World {
    random: Rng,
    project: Project,
    probes: Vec<[Probe; 2]>,
    files: BTreeMap<&'static str, File>,
    link: &'static str,
    tool: u8,
}

impl Probe {
    fn script(self) -> String {
        match self {
            Self::Read(name) => format!("cat src/{name} || echo absent"),
            Self::Include(name) => format!("cat src/$(cat src/{name}) || echo absent"),
            Self::IsExecutable(name) => format!("test -x src/{name} && echo yes || echo no"),
            Self::List => "echo src/*".into(),
            Self::ReadLink => "cat src/link.in".into(),
            Self::Tool => "mine".into(),
        }
    }
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut probe = || {
            let (any, lasting) = (random.choice(FILES).unwrap(), FILES[random.usize(..2)]);
            let all = [
                Probe::Read(any),
                Probe::Include(lasting),
                Probe::IsExecutable(any),
                Probe::List,
                Probe::ReadLink,
                Probe::Tool,
            ];
            random.choice(all).unwrap()
        };
        let probes = Vec::from_iter((0..TARGETS).map(|_| [probe(), probe()]));
        let project = Project::empty();
        let tool = project.path("../tools/mine");
        let target = |(at, [a, b]): (usize, &[Probe; 2])| {
            let script = format!("exec > {{{{out}}}}/seen; {}; {}", a.script(), b.script());
            format!("build t{at} {{ inputs \"src/*.in\"; tools {tool:?}; sh {script:?}; }}\n")
        };
        project.write(
            "graph.kdl",
            String::from_iter(probes.iter().enumerate().map(target)),
        );
        let mut world = Self {
            random,
            project,
            probes,
            files: BTreeMap::new(),
            link: "",
            tool: 0,
        };
        FILES.into_iter().for_each(|name| world.write(name));
        world.relink();
        world.upgrade();
        world
    }

    fn write(&mut self, name: &'static str) {
        let file = File {
            content: self.random.choice(FILES).unwrap(),
            is_executable: self.random.bool(),
        };
        let path = self.project.path(format!("src/{name}"));
        self.project.write(&path, format!("{}\n", file.content));
        let mode = if file.is_executable { 0o755 } else { 0o644 };
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        self.files.insert(name, file);
    }

    fn relink(&mut self) {
        let path = self.project.path("src/link.in");
        self.link = FILES[self.random.usize(..2)];
        _ = fs::remove_file(&path);
        symlink(self.link, path).unwrap();
    }

    fn upgrade(&mut self) {
        self.tool = self.random.u8(..3);
        (self.project).write_program("../tools/mine", &format!("#!/bin/sh\necho {}", self.tool));
    }

    fn change_something(&mut self) {
        let at = self.random.usize(..FILES.len());
        match self.random.u8(..6) {
            0 => self.relink(),
            1 => self.upgrade(),
            2 | 3 if at >= 2 && self.files.remove(FILES[at]).is_some() => {
                fs::remove_file(self.project.path(format!("src/{}", FILES[at]))).unwrap();
            }
            _ => self.write(FILES[at]),
        }
    }

    /// What a probe prints, and all that it has learnt.
    fn answer(&self, probe: Probe) -> (String, String) {
        let file = |name: &str| self.files.get(name).filter(|_| name.ends_with(".in"));
        let text = |name: &str| file(name).map_or("absent", |it| it.content).to_owned();
        match probe {
            Probe::Read(name) => (text(name), format!("{:?}", file(name))),
            Probe::Include(name) => (
                text(&text(name)),
                format!("{:?}", (file(name), file(&text(name)))),
            ),
            Probe::IsExecutable(name) => {
                let answer = file(name).map(|it| it.is_executable);
                let word = if answer == Some(true) { "yes" } else { "no" };
                (word.into(), format!("{answer:?}"))
            }
            Probe::List => {
                let names = self
                    .files
                    .keys()
                    .filter(|it| file(it).is_some())
                    .chain([&"link.in"]);
                let line = Vec::from_iter(names.map(|name| format!("src/{name}"))).join(" ");
                (line.clone(), line)
            }
            Probe::ReadLink => (
                text(self.link),
                format!("{:?}", (self.link, file(self.link))),
            ),
            Probe::Tool => (self.tool.to_string(), self.tool.to_string()),
        }
    }
}

#[test]
fn exactly_the_actions_that_could_see_a_change_run_again() {
    for seed in 0..3 {
        let (mut world, mut known) = (World::new(seed), HashSet::new());
        for step in 0..25 {
            let ran: Ran = world.project.graph("build --json //:*").exits(0);
            for (at, probes) in world.probes.iter().enumerate() {
                let [(first, a), (second, b)] = probes.map(|probe| world.answer(probe));
                let place = format!("seed {seed}, step {step}, {probes:?}");
                let seen = world.project.read(format!("graph-out/t{at}/seen"));
                assert_eq!(seen, format!("{first}\n{second}\n"), "{place}");
                let status = if known.insert((at, a, b)) {
                    "built"
                } else {
                    "cached"
                };
                assert_eq!(ran.status(&format!("//:t{at}")), status, "{place}");
            }
            world.change_something();
        }
    }
}
