//! What Cargo starts in place of rustc and of each build script, so that both are watched.

use crate::action::Action;
use crate::gatherer::Gatherer;
use crate::layout::{Layout, text};
use crate::leavings;
use crate::units::hash_in;
use crate::watch::{self, Observer, Verb};
use graph_process::remove_tree;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, fs, io};

const COMPILER: &str = "compiler";
const BUILD_SCRIPT: &str = "build-script";

/// Set for a watched program. A compiler that it starts is a part of its own trace.
const WATCHED: &str = "GRAPH_CARGO_WATCHED";

/// The `rustc-wrapper`. It also keeps this machine's paths out of artifacts: `RUSTFLAGS` could,
/// but would hide the project's own flags and put those paths into the symbols' hashes.
pub(crate) fn around_rustc(
    layout: &Layout,
    place: &Path,
    action: &Action<'_>,
) -> io::Result<String> {
    // The last match wins, and the later folders may lie inside the first.
    let names = [
        (place, "."),
        (action.cargo_home(), "~/.cargo"),
        (&layout.target(), "target"),
    ];
    let remaps = names.map(|(path, name)| format!("--remap-path-prefix={}={name}", path.display()));
    let declared = action.env.get("RUSTC_WRAPPER").filter(|it| !it.is_empty());
    script(layout, COMPILER, declared.copied(), &remaps)
}

fn script(
    layout: &Layout,
    role: &str,
    program: Option<&str>,
    last: &[String],
) -> io::Result<String> {
    let (graph, folder) = (text(&layout.graph()), text(&layout.0));
    let first = [&graph, "internal", "cargo", role, &folder].into_iter();
    let first = shlex::try_join(first.chain(program)).map_err(io::Error::other)?;
    let last = shlex::try_join(last.iter().map(String::as_str)).map_err(io::Error::other)?;
    // dash drops variables with names such as `CARGO_BIN_EXE_my-app`.
    let has_bash = Path::new("/bin/bash").exists();
    let shell = if has_bash { "bash" } else { "sh" };
    Ok(format!("#!/bin/{shell}\nexec {first} \"$@\" {last}\n"))
}

pub(crate) fn install(path: &Path, script: &str) -> io::Result<()> {
    fs::write(path, script)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o755))
}

/// Takes what one of these scripts passes.
pub(crate) fn run(args: &[String]) -> io::Result<ExitStatus> {
    let [role, folder, program, args @ ..] = args else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let layout = Layout(folder.into());
    let mut command = Command::new(program);
    command.args(args);
    let unit = match role.as_str() {
        _ if env::var_os(WATCHED).is_some() => None,
        COMPILER => Unit::compiled_by(args, layout),
        _ => Unit::of_build_script(layout)?,
    };
    let Some(mut unit) = unit else {
        return Err(command.exec());
    };
    let status = watch::run(command.env(WATCHED, "1"), &mut unit)?;
    if status.signal().is_some() {
        eprintln!("error: {program} was ended by {status}");
    }
    Ok(status)
}

/// One of Cargo's units, while it is built.
struct Unit {
    layout: Layout,
    gatherer: Gatherer,
    /// The program that it makes, if that is a build script.
    build_script: Option<PathBuf>,
}

impl Unit {
    /// Nothing for Cargo's questions to the compiler, or for another target folder.
    fn compiled_by(args: &[String], layout: Layout) -> Option<Self> {
        let after = |option| args.iter().skip_while(|arg| *arg != option).nth(1);
        let (name, out) = (after("--crate-name")?, Path::new(after("--out-dir")?));
        out.strip_prefix(layout.target()).ok()?;
        let mut suffixes = args
            .iter()
            .flat_map(|it| it.strip_prefix("extra-filename="));
        let suffix = suffixes.next();
        let unit = match suffix {
            Some(suffix) => hash_in(suffix).to_owned(),
            None => owner_of(out).or(env::var("CARGO_PKG_NAME").ok())?,
        };
        let is_build_script = name.starts_with("build_script_")
            && after("--crate-type").is_some_and(|kind| kind == "bin")
            && env::var_os("CARGO_BIN_NAME").is_none();
        let program = out.join([name, suffix.unwrap_or_default()].concat());
        let mut gatherer = Gatherer::new(&layout, unit, None);
        let caches = args.iter().flat_map(|it| it.strip_prefix("incremental="));
        gatherer.pass_over(caches.map(Path::new).chain([out]));
        Some(Self {
            gatherer,
            layout,
            build_script: is_build_script.then_some(program),
        })
    }

    /// Also clears what its last run wrote, over which Cargo would run it.
    fn of_build_script(layout: Layout) -> io::Result<Option<Self>> {
        let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
        let Some(unit) = owner_of(&out).filter(|_| out.starts_with(layout.target())) else {
            return Ok(None);
        };
        leavings::remove(&out, &layout.target())?;
        remove_tree(&out)?;
        fs::create_dir(&out)?;
        // Told of nothing, Cargo runs a script again when any file in its package's folder is new,
        // and at the root that includes every target's outputs. The trace says it exactly.
        writeln!(io::stdout(), "cargo:rerun-if-env-changed={WATCHED}")?;
        Ok(Some(Self {
            gatherer: Gatherer::new(&layout, unit, Some(out)),
            layout,
            build_script: None,
        }))
    }
}

/// The hash of the unit that has this `out` folder to itself.
fn owner_of(out: &Path) -> Option<String> {
    let unit = out.parent().filter(|_| out.ends_with("out"))?;
    Some(hash_in(unit.file_name()?.to_str()?).to_owned())
}

impl Observer for Unit {
    fn is_compiler(&self) -> bool {
        !self.gatherer.is_build_script()
    }

    fn note(&mut self, verb: Verb, path: &Path) -> io::Result<()> {
        self.gatherer.note(verb, path)
    }

    fn finish(&mut self, status: ExitStatus, saw_all: bool) -> io::Result<()> {
        // Cargo will build it again anyway.
        if !status.success() {
            return Ok(());
        }
        if let Some(program) = &self.build_script {
            let real = program.with_extension("real");
            fs::rename(program, &real)?;
            let stand_in = script(&self.layout, BUILD_SCRIPT, Some(&text(&real)), &[])?;
            install(program, &stand_in)?;
        }
        self.gatherer.finish(saw_all).save(&self.layout)
    }
}
