use crate::finder::Finder;
use crate::{Tool, ToolError, installed_packages, interpreter_of};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

/// A folder that holds a home, a workspace and whatever a test installs.
struct Machine(tempfile::TempDir);

impl Machine {
    fn new() -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        machine.write("home/project/graph.kdl", "");
        machine
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(path)
    }

    fn write(&self, path: &str, text: &str) -> PathBuf {
        let path = self.at(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    /// Copied by another process, since a file that any thread here holds open cannot be run.
    fn script(&self, path: &str, text: &str) -> PathBuf {
        let draft = self.write(&format!("{path}.draft"), text);
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o755)).unwrap();
        run(Command::new("cp").arg(draft).arg(self.at(path)));
        self.at(path)
    }

    /// Searches these folders of the machine, and then the real `PATH`.
    fn find(&self, name: &str, folders: &[&str]) -> Result<Tool, ToolError> {
        let mut search: Vec<_> = folders
            .iter()
            .map(|folder| text(&self.at(folder)))
            .collect();
        search.push(std::env::var("PATH").unwrap());
        let real_home = std::env::home_dir().unwrap_or_default();
        let rustup = std::env::var("RUSTUP_HOME").unwrap_or(text(&real_home.join(".rustup")));
        let caller = [
            ("PATH", search.join(":")),
            ("HOME", text(&self.at("home"))),
            ("RUSTUP_HOME", rustup),
            ("RUSTFLAGS", "-Dwarnings".into()),
        ];
        let caller = caller.map(|(name, value)| (name.to_owned(), value));
        Finder::new(&self.at("home/project"), "", caller.into()).find(name)
    }
}

fn text(path: &Path) -> String {
    path.display().to_string()
}

fn run(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

fn keys(tool: &Tool, file: &Path) -> bool {
    tool.files.iter().any(|it| it == file)
}

fn opens(tool: &Tool, file: &Path) -> bool {
    tool.readable.iter().any(|path| file.starts_with(path))
}

fn links(tool: &Tool) -> Vec<&str> {
    tool.links.iter().map(|(name, _)| name.as_str()).collect()
}

#[test]
fn reads_first_lines() {
    let machine = Machine::new();
    for (line, expected) in [
        ("#!/bin/sh -e\n", Some("/bin/sh")),
        ("#! /usr/bin/env python3\r\n", Some("python3")),
        ("#!/usr/bin/env -S -u X A=1 perl -w\n", Some("perl")),
        ("#!\necho", None),
        ("echo", None),
    ] {
        let script = machine.write("script", line);
        assert_eq!(interpreter_of(&script).as_deref(), expected, "{line:?}");
    }
}

#[test]
fn any_first_line_gives_one_of_its_own_words() {
    let machine = Machine::new();
    let pieces = [
        "/bin/env", " ", "\t", "-S", "-u", "A=1", "字", "\r", "\n", "\0",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let line = String::from_iter((0..8).map(|_| pieces[random.usize(..pieces.len())]));
        let found = interpreter_of(&machine.write("script", &format!("#!{line}")));
        let first = line.lines().next().unwrap_or_default();
        assert_eq!(found.is_none(), first.trim().is_empty(), "{line:?}");
        assert!(found.is_none_or(|it| first.contains(&it) && !it.contains(char::is_whitespace)));
    }
}

#[test]
fn keys_what_is_behind_a_symlink_and_watches_the_way_there() {
    let machine = Machine::new();
    let real = machine.script("opt/gen-2", "#!/bin/sh\n");
    machine.write("first/gen", "not executable");
    fs::create_dir(machine.at("second")).unwrap();
    symlink("../opt/gen-2", machine.at("second/gen")).unwrap();
    let tool = machine.find("gen", &["absent", "first", "second"]).unwrap();
    assert_eq!(tool.links, [("gen".to_owned(), machine.at("second/gen"))]);
    assert_eq!(tool.files[0], real);
    for path in ["absent", "first/gen", "second/gen"] {
        assert!(tool.watched.contains(&machine.at(path)), "{path}");
    }
}

#[test]
fn a_path_that_is_not_text_is_refused() {
    let machine = Machine::new();
    let real = machine.at("bin").join(OsStr::from_bytes(b"caf\xe9"));
    fs::rename(machine.script("bin/tool", "#!/bin/sh"), &real).unwrap();
    symlink(&real, machine.at("bin/tool")).unwrap();
    let found = machine.find("tool", &["bin"]);
    assert!(matches!(found, Err(ToolError::NotText(path)) if path == real));
}

#[test]
fn a_script_brings_its_interpreter_or_says_that_it_is_missing() {
    let machine = Machine::new();
    machine.script("tools/gen", "#!/usr/bin/env dialect\n");
    let error = machine.find("gen", &["tools"]).unwrap_err().to_string();
    assert!(error.starts_with("`gen` needs another program: `dialect` is not on PATH"));
    machine.script("tools/dialect", "#!/usr/bin/env gen\n");
    let tool = machine.find("gen", &["tools"]).unwrap();
    assert_eq!(links(&tool), ["gen", "dialect"]);
}

#[test]
fn a_parser_generator_brings_the_m4_beside_it() {
    let machine = Machine::new();
    let m4 = machine.script("opt/bin/m4", "#!/bin/sh\n");
    let bison = machine.script("opt/bin/bison", "#!/bin/sh\n");
    assert!(keys(&machine.find(&text(&bison), &[]).unwrap(), &m4));
}

#[test]
fn a_cross_compiler_brings_the_binutils_of_its_prefix() {
    let machine = Machine::new();
    let objcopy = machine.script("opt/bin/arm-none-objcopy", "#!/bin/sh\n");
    let compiler = machine.at("opt/bin/arm-none-gcc-12");
    symlink("/usr/bin/true", &compiler).unwrap();
    let tool = machine.find(&text(&compiler), &[]).unwrap();
    assert!(tool.links.contains(&("arm-none-objcopy".into(), objcopy)));
    assert!(!links(&tool).contains(&"objcopy"));
}

#[test]
fn sees_through_a_shim() {
    let machine = Machine::new();
    let real = machine.script("home/.rbenv/versions/3/bin/rake", "#!/bin/sh\n");
    machine.script("home/.rbenv/shims/rake", "#!/bin/sh\n");
    let manager = format!("#!/bin/sh\necho {}\n", real.display());
    machine.script("home/.rbenv/bin/rbenv", &manager);
    let tool = machine.find("rake", &["home/.rbenv/shims"]).unwrap();
    assert_eq!(tool.links[0].1, real);
    let choice = machine.at("home/project/.ruby-version");
    assert!(tool.watched.contains(&choice));
}

#[test]
fn a_program_brings_its_own_libraries_and_data_but_not_the_users() {
    let machine = Machine::new();
    machine.write("home/.local/lib/own.c", "int own(void) { return 0; }");
    machine.write(
        "home/.local/bin/main.c",
        "int own(void); int main() { return own(); }",
    );
    let data = machine.write("home/.local/share/gen/table", "1");
    let private = machine.write("home/.local/share/keyrings/login", "");
    let compile = "cc -shared -fPIC lib/own.c -o lib/libown.so
        cc bin/main.c -o bin/gen -Llib -lown '-Wl,-rpath,$ORIGIN/../lib'";
    run(Command::new("sh")
        .args(["-ec", compile])
        .current_dir(machine.at("home/.local")));
    let tool = machine.find("gen", &["home/.local/bin"]).unwrap();
    assert!(keys(&tool, &machine.at("home/.local/lib/libown.so")));
    assert!(opens(&tool, &data) && !opens(&tool, &private));
}

#[test]
fn a_program_in_the_workspace_opens_none_of_it() {
    let machine = Machine::new();
    machine.script("home/project/tools/bin/gen", "#!/bin/sh\n");
    let source = machine.write("home/project/tools/lib/util.sh", "");
    let tool = machine.find("gen", &["home/project/tools/bin"]).unwrap();
    assert!(!opens(&tool, &source));
}

#[test]
fn cargo_brings_its_toolchain_and_configuration_but_no_credentials() {
    let machine = Machine::new();
    let credentials = machine.write("home/.cargo/credentials.toml", "");
    let config = machine.write("home/.cargo/config.toml", "include = ['more.toml']");
    let more = "include = ['config.toml']\n[target.x]\nlinker = 'my-ld'";
    let included = machine.write("home/.cargo/more.toml", more);
    let own_config = machine.write("home/project/.cargo/config.toml", "");
    machine.script("tools/my-ld", "#!/bin/sh\n");
    let tool = machine.find("cargo", &["tools"]).unwrap();
    for name in ["cargo", "rustc", "rustdoc", "cc", "as", "ld", "my-ld"] {
        assert!(links(&tool).contains(&name), "{name}");
    }
    assert!(tool.files.iter().all(|file| !file.ends_with("rustup")));
    assert!(keys(&tool, &config) && keys(&tool, &own_config) && keys(&tool, &included));
    assert!(opens(&tool, &machine.at("home/.cargo/registry/src")));
    assert!(!opens(&tool, &credentials));
    let flags = ("RUSTFLAGS".to_owned(), "-Dwarnings".to_owned());
    assert!(tool.env.contains(&flags));
}

#[test]
fn the_fingerprint_follows_installed_versions_alone() {
    let package = |name: &str, version: &str, status: &str| {
        format!("Package: {name}\nStatus: {status}\nVersion: {version}\n\n")
    };
    let (a, b) = (
        package("a", "1", "ok installed"),
        package("b", "1", "ok installed"),
    );
    let digest = |status: &str| {
        let machine = Machine::new();
        let list = machine.write("var/lib/dpkg/status", status);
        let packages = installed_packages(&machine.at(""));
        assert!(packages.watched.contains(&list));
        packages.digest
    };
    let first = digest(&format!("{a}{b}"));
    let removed = package("c", "1", "deinstall ok config-files");
    assert_eq!(first, digest(&format!("{b}{removed}{a}")));
    let upgraded = package("b", "2", "ok installed");
    assert_ne!(first, digest(&format!("{a}{upgraded}")));
}
