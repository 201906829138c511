//! Keeps this machine's paths out of a call's outputs.

use super::{CONFIGURE_LOGS, CallTool, ENCODING_OPTIONS, Invocation, asks_the_processor};
use crate::access::{PROCESSOR, within};
use crate::record::Folders;
use graph_action::layout::{join, split};
use graph_cache::Digest;
use graph_tools::without_target_and_version;
use std::fs;

/// What lies beside a folder, and has a name that starts with the folder's.
fn longer_neighbours(folder: &str) -> impl Iterator<Item = String> {
    let (parent, own) = split(folder);
    let entries = fs::read_dir(format!("{parent}/"))
        .into_iter()
        .flatten()
        .flatten();
    let names = entries.filter_map(|it| it.file_name().into_string().ok());
    let longer = names.filter(move |it| it.starts_with(own) && it != own && !it.contains('='));
    longer.map(move |it| format!("{}/{it}", parent.trim_end_matches('/')))
}

impl Invocation {
    /// Each folder that it is told to leave out of its outputs, with the name to use instead.
    fn mapped<'f>(&'f self, folders: &'f Folders, root: &'f str) -> Vec<(&'f str, &'static str)> {
        // The last match wins, and the later folders may lie inside the first.
        let mut names = vec![(root, "."), (&folders.work, ".")];
        names.dedup();
        let home = self
            .env
            .get("CARGO_HOME")
            .filter(|_| self.tool == CallTool::Rustc);
        names.extend(home.map(|it| (&**it, "~/.cargo")));
        names.extend(folders.cargo.as_deref().map(|it| (it, "target")));
        names
    }

    /// The folders that its own prefix maps take.
    pub(crate) fn own_maps(&self) -> impl Iterator<Item = &str> {
        self.options.windows(2).filter_map(|pair| {
            let joined = ["-prefix-map=", "--remap-path-prefix="]
                .iter()
                .find_map(|it| Some(pair[1].split_once(it)?.1));
            let map = joined.or((pair[0] == "--remap-path-prefix").then_some(&pair[1]))?;
            Some(map.rsplit_once('=')?.0)
        })
    }

    fn precompiles(&self) -> bool {
        let ends = |text: &str, ends: &[&str]| ends.iter().any(|end| text.ends_with(end));
        match self.value_of("-o") {
            Some(output) => {
                ends(output, &[".pch", ".gch", ".pcm"]) || self.has_option(&["-emit-pch"])
            }
            None => self.source().is_none() && self.args.iter().any(|it| ends(it, &[".h", ".hpp"])),
        }
    }

    fn names(&self, folder: &str) -> bool {
        let is_for_headers = |name: &str| name == "CPATH" || name.ends_with("_INCLUDE_PATH");
        let variables = self.env.iter().filter(|(name, _)| is_for_headers(name));
        let mut words = self.options.iter().chain(variables.map(|it| it.1));
        words.any(|it| it.contains(folder))
    }

    /// The words that define a C compiler's macros.
    pub(crate) fn definitions(&self) -> impl Iterator<Item = &String> {
        let defines = |pair: &&[String]| {
            (["-D", "--define-macro"].iter()).any(|it| pair[1].starts_with(it) || pair[0] == *it)
        };
        let pairs = self
            .options
            .windows(2)
            .filter(|_| self.tool == CallTool::Cc);
        pairs.filter(defines).map(|pair| &pair[1])
    }

    /// Whether a C compiler may compress a folder's path, or spell it in its own way.
    pub(crate) fn may_encode(&self, folder: &str) -> bool {
        self.tool == CallTool::Cc
            && self.has_option(ENCODING_OPTIONS)
            && (self.cwd.starts_with(folder) || self.names(folder))
    }

    /// Whether it may make something else of the name of a folder that it is given. A script may do
    /// anything with it, and the folder that a compiler runs in goes into debug information, which
    /// may be compressed.
    pub(crate) fn may_rework(&self, folder: &str) -> bool {
        !self.tool.is_compiler_or_binutil() || within(folder, &self.cwd).is_some()
    }

    /// Its arguments, with those that keep this machine's paths out of its outputs. The tool's own
    /// come later, and so win. Only a call that `is_watched` can be trusted with incremental state.
    pub(crate) fn portable_args(
        &self,
        folders: &Folders,
        root: &str,
        is_watched: bool,
    ) -> Vec<String> {
        let (mut args, mut added) = (self.args.clone(), Vec::new());
        let names = self.mapped(folders, root);
        match self.tool {
            _ if self.is_probe() => {}
            CallTool::Cc => {
                let map = |path: &str, name: &str| format!("-fdebug-prefix-map={path}={name}");
                added.extend(names.iter().map(|(path, name)| map(path, name)));
                // A map takes any path that starts with its text, as `app-deps` does with `app`.
                let kept = names.iter().flat_map(|it| longer_neighbours(it.0));
                added.extend(kept.map(|it| map(&it, &it)));
                // It would refuse its own output once a header had a new time.
                if self.program.contains("clang") && self.precompiles() {
                    added.extend(["-Xclang", "-fno-pch-timestamp"].map(str::to_owned));
                }
                // It would ask about each folder of each system header, which is most of its stops.
                let is_gnu = matches!(
                    without_target_and_version(split(&self.program).1).1,
                    "gcc" | "g++"
                );
                added.extend(
                    (is_gnu && self.source().is_some())
                        .then(|| "-fno-canonical-system-headers".to_owned()),
                );
            }
            CallTool::Rustc => {
                added.extend(
                    names
                        .iter()
                        .map(|(path, name)| format!("--remap-path-prefix={path}={name}")),
                );
                if let Some(lasting) = self.incremental_folder(folders).filter(|_| is_watched) {
                    let incremental = args
                        .iter_mut()
                        .filter(|arg| arg.starts_with("incremental="));
                    incremental.for_each(|arg| *arg = format!("incremental={lasting}"));
                }
            }
            _ => {}
        }
        // As a wrapper, clippy is given rustc's path first.
        let start = 1 + usize::from(
            args.get(1)
                .is_some_and(|it| self.tool == CallTool::Rustc && split(it).1 == "rustc"),
        );
        args.splice(start..start, added);
        args
    }

    /// Where rustc is to keep its incremental state, which is neither input nor output.
    pub(crate) fn incremental_folder(&self, folders: &Folders) -> Option<String> {
        let unit = self.args.iter().find(|arg| arg.starts_with("metadata="));
        let name = Digest::of_value(&(
            self.value_of("--crate-name"),
            unit,
            &self.program,
            self.value_of("--out-dir"),
            // It does not remember these.
            Vec::from_iter(
                self.env
                    .iter()
                    .filter(|it| it.0.ends_with("_DEPLOYMENT_TARGET")),
            ),
            // rustc remembers only the word `native`.
            asks_the_processor(&self.options).then(|| *PROCESSOR),
        ));
        self.has_option(&["incremental="])
            .then(|| Some(join(folders.incremental.as_ref()?, &name.to_string()[..16])))?
    }

    /// Whether an output is only for people, so that its paths do not keep the result from moving.
    pub(crate) fn is_log(&self, output: &str) -> bool {
        self.tool == CallTool::Configure && CONFIGURE_LOGS.contains(&split(output).1)
    }

    /// Whether an output is a list of dependencies, whose paths can be rewritten.
    pub(crate) fn lists_dependencies(&self, output: &str) -> bool {
        let is_product = self
            .value_of("-o")
            .is_some_and(|it| split(it).1 == split(output).1)
            && !self.has_option(&["-M"]);
        self.tool.is_compiler_or_binutil() && output.ends_with(".d") && !is_product
    }

    /// Whether rustc leaves bitcode in an output. A library has it for LTO, unless told not to.
    pub(crate) fn writes_bitcode(&self, output: &str) -> bool {
        let has = |word: &str| self.options.iter().any(|it| it.contains(word));
        let embeds = output.ends_with(".rlib") && !has("embed-bitcode=no");
        self.tool == CallTool::Rustc && (embeds || has("linker-plugin-lto") || has("llvm-bc"))
    }

    /// Whether a file describes a target that was given by name, which is all that rustc remembers.
    pub(crate) fn has_named_target_in(&self, path: &str) -> bool {
        let joined = || self.args.iter().find_map(|it| it.strip_prefix("--target="));
        let (Some(stem), Some(name)) = (
            path.strip_suffix(".json"),
            self.value_of("--target").or_else(joined),
        ) else {
            return false;
        };
        !name.ends_with(".json") && [name, "target"].contains(&split(stem).1)
    }

    /// One with another ending than `.d` is not recognised.
    pub(crate) fn writes_dep_info(&self) -> bool {
        let mut kinds = self.options.iter().flat_map(|it| it.split(','));
        kinds.any(|it| it.ends_with("dep-info") || it.contains("dep-info=") && it.ends_with(".d"))
    }
}
