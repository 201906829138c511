//! A real C project, built natively: one compile for each source, and an archive.

use super::cases::Case;
use super::checkout::BuildTool;
use super::work::Work;
use crate::edit::{Edit, Language};
use crate::files;
use globset::{GlobBuilder, GlobSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

#[derive(clap::Args)]
#[command(next_help_heading = "A real C project")]
#[group(id = "c")]
pub(super) struct CProjectArgs {
    /// Its folder, which is only copied
    #[arg(long, value_name = "FOLDER", requires_all = ["c_sources", "c_header"], conflicts_with = "with")]
    pub c_project: Option<PathBuf>,
    /// What to compile. It may be given several times, and `!` excludes.
    #[arg(long, value_name = "GLOB", requires = "c_project")]
    c_sources: Vec<String>,
    /// The header to edit, relative to the folder
    #[arg(long, value_name = "FILE", requires = "c_project")]
    c_header: Option<PathBuf>,
    /// Words for `cc -O2`, split at spaces. Leave out -g, with which the tools' objects differ.
    #[arg(
        long,
        value_name = "FLAGS",
        requires = "c_project",
        allow_hyphen_values = true
    )]
    c_flags: Option<String>,
}

pub(super) struct CProject {
    folder: PathBuf,
    globs: Vec<String>,
    sources: Vec<String>,
    header: PathBuf,
    flags: Vec<String>,
    edit: Option<Edit>,
}

impl CProject {
    pub(super) fn new(args: &CProjectArgs) -> io::Result<Self> {
        let (Some(folder), Some(header)) = (&args.c_project, &args.c_header) else {
            return Err(io::Error::other("the shape `c` needs --c-project"));
        };
        files::require_inside(folder, header, "--c-header")?;
        let flags = args.c_flags.iter().flat_map(|all| all.split_whitespace());
        Ok(Self {
            folder: folder.clone(),
            globs: args.c_sources.clone(),
            sources: matches(folder, &args.c_sources)?,
            header: header.clone(),
            flags: ["-O2"].into_iter().chain(flags).map(Into::into).collect(),
            edit: None,
        })
    }

    fn graph(&self) -> String {
        let quoted = |words: &[String]| -> String {
            words.iter().map(|word| format!(" {word:?}")).collect()
        };
        let (globs, flags) = (quoted(&self.globs), quoted(&self.flags));
        format!("let sources{globs} list=#true\nlet flags{flags} list=#true\n")
            + r#"
default "//:archive"

build "objects" {
    each "{{sources}}"
    inputs "**/*.h"
    outputs "{{file}}.o"
    run "cc" "{{flags}}" "-c" "{{file}}" "-o" "{{out}}/{{file}}.o"
}

build "archive" {
    run "ar" "rcsD" "{{out}}/all.a" "{{:objects/**/*.o}}"
}
"#
    }

    /// With -MD, as CMake writes it, so that ninja too checks the system's headers.
    fn ninja(&self) -> String {
        let word = |flag: &String| format!(" '{}'", flag.replace('\'', r"'\''").replace('$', "$$"));
        let flags: String = self.flags.iter().map(word).collect();
        let mut text = format!(
            "rule cc\n  command = cc{flags} -MD -MF $out.d -c $in -o $out\n  depfile = $out.d\n  deps = gcc\n\
             rule ar\n  command = rm -f $out && ar rcsD $out $in\n"
        );
        let mut objects = String::new();
        for source in &self.sources {
            let source = source
                .replace('$', "$$")
                .replace(' ', "$ ")
                .replace(':', "$:");
            text += &format!("build out/objects/{source}.o: cc {source}\n");
            objects += &format!(" out/objects/{source}.o");
        }
        text + &format!("build out/archive/all.a: ar{objects}\n")
    }
}

/// The files that `graph` would take for these globs, in its order.
fn matches(folder: &Path, globs: &[String]) -> io::Result<Vec<String>> {
    let (mut wanted, mut excluded) = (GlobSet::builder(), GlobSet::builder());
    for glob in globs {
        let (set, glob) = match glob.strip_prefix('!') {
            Some(glob) => (&mut excluded, glob),
            None => (&mut wanted, &**glob),
        };
        let glob = GlobBuilder::new(glob).literal_separator(true).build();
        set.add(glob.map_err(io::Error::other)?);
    }
    let [wanted, excluded] = [wanted, excluded].map(|set| set.build().map_err(io::Error::other));
    let (wanted, excluded) = (wanted?, excluded?);
    let mut sources: Vec<String> = files::list(folder)?
        .iter()
        .filter_map(|path| path.strip_prefix(folder).ok()?.to_str())
        .filter(|path| wanted.is_match(path) && !excluded.is_match(path))
        .map(Into::into)
        .collect();
    sources.sort_unstable();
    if sources.is_empty() {
        return Err(io::Error::other(format!(
            "--c-sources matches no file in {}",
            folder.display()
        )));
    }
    Ok(sources)
}

impl Work for CProject {
    fn write_sources(&self, root: &Path) -> io::Result<()> {
        files::check_out(&self.folder, root, root.parent().unwrap_or(root))
    }

    fn sources(&self) -> Vec<String> {
        self.sources.clone()
    }

    /// --c-project excludes --with, so the other tool is ninja.
    fn manifests(&self, tool: BuildTool) -> Vec<(String, String)> {
        vec![match tool {
            BuildTool::Graph => ("graph.kdl".to_owned(), self.graph()),
            _ => ("build.ninja".to_owned(), self.ninja()),
        }]
    }

    fn goal(&self) -> Option<&(String, String)> {
        None
    }

    fn change(&mut self, case: Case, _round: usize) {
        if case == Case::Edit {
            self.edit = Some(Edit::new(Language::C));
        }
    }

    fn write_edit(&self, root: &Path) -> io::Result<()> {
        let (original, copy) = (self.folder.join(&self.header), root.join(&self.header));
        self.edit
            .iter()
            .try_for_each(|edit| edit.write(&original, &copy))
    }

    fn results(&self, outputs: &Path) -> io::Result<Vec<Vec<u8>>> {
        let folder = outputs.join("archive");
        if let Some(edit) = &self.edit
            && !edit.is_compiled_in(&folder)?
        {
            return Err(io::Error::other(format!(
                "{} does not hold the edit to {}: the result is stale, or no source includes that file",
                folder.display(),
                self.header.display(),
            )));
        }
        Ok(vec![fs::read(folder.join("all.a"))?])
    }
}
