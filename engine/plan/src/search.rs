//! Finds the files of the tree that a target may read.

use crate::body::{files_read, per_file_inputs, programs, source_inputs};
use crate::gateway::{Db, Key};
use crate::layout::{OUT, beneath, join, normalize, split};
use crate::sources::{EACH, IMPLIED, LISTED, NO_USE, SHARED};
use crate::{
    EntryKind, Glob, GlobList, PlanError, Source, Sources, Uses, crates, refuse_clashes, walk,
};
use graph_cache::FileKind;
use graph_kdl::{Body, Diagnostic, Files, Hole, Recipe, Span, Target};
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// A target as the key of a query.
#[salsa::interned]
pub(crate) struct Declared<'db> {
    pub target: Form,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// Encoded, so small, but without places.
    Packed(Box<[u8]>),
    Placed(Arc<Target>),
}

impl Hash for Form {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Packed(bytes) => bytes.hash(state),
            Self::Placed(target) => target.label.hash(state),
        }
    }
}

#[salsa::tracked]
pub(crate) fn sources<'db>(db: &'db dyn Db, declared: Declared<'db>) -> Result<Sources, PlanError> {
    let target = match declared.target(db) {
        Form::Packed(bytes) => Arc::new(graph_cache::decode(bytes)),
        Form::Placed(target) => target.clone(),
    };
    let recipe = &target.recipe;
    let excludes = GlobList::new(&recipe.excludes)?;
    let mut search = Search {
        db,
        recipe,
        excludes,
        files: BTreeMap::new(),
        mistakes: Vec::new(),
    };
    search.declared();
    search.check_output_globs();
    let reached = crates::inputs(db, recipe, &search.excludes, search.files.keys())?;
    for path in reached.files {
        search.add(path, IMPLIED);
    }
    let mut sources = Sources {
        readable: reached.readable,
        facts: reached.facts,
        crates: reached.crates,
        ..Sources::default()
    };
    search.excludes = GlobList::default();
    search.implied(&mut sources)?;
    PlanError::collect(search.mistakes.into_iter().map(Err::<(), _>))?;
    sources.files = search
        .files
        .into_iter()
        .map(|(path, uses)| Source { path, uses })
        .collect();
    Ok(sources)
}

struct Search<'a> {
    db: &'a dyn Db,
    recipe: &'a Recipe,
    excludes: GlobList,
    files: BTreeMap<String, Uses>,
    mistakes: Vec<PlanError>,
}

impl Search<'_> {
    /// `each` and `inputs`.
    fn declared(&mut self) {
        let mut each = None;
        if let Some(Files::Sources(text)) = &self.recipe.each {
            self.glob(&text.string(&|_| Vec::new()), &text.span, EACH);
            let files: Vec<String> = self.files.keys().cloned().collect();
            let clash = refuse_clashes(self.recipe, &files).err();
            self.mistakes.extend(clash.map(PlanError::from));
            each = Some(files);
        }
        for text in source_inputs(self.recipe).filter(|text| text.holes().is_empty()) {
            for pattern in text.words(&|_| Vec::new()) {
                self.glob(&pattern, &text.span, LISTED);
            }
        }
        for text in per_file_inputs(self.recipe) {
            if let Some(each) = &each {
                for file in each {
                    self.glob(&Glob::for_file(text, file), &text.span, NO_USE);
                }
            } else {
                // The files of this `each` are outputs, so any name may turn up.
                let anything =
                    |hole: &Hole| vec![if *hole == Hole::Stem { "*" } else { "**" }.to_owned()];
                self.glob(&text.string(&anything), &text.span, NO_USE);
            }
        }
    }

    /// They are matched only once the outputs exist, which is too late to find that one is wrong.
    fn check_output_globs(&mut self) {
        let listed = self.recipe.inputs.iter().map(|input| &input.files);
        let listed = listed
            .chain(&self.recipe.each)
            .filter_map(|files| match files {
                Files::Outputs { label, glob } => Some((glob.as_ref()?, &label.span)),
                Files::Sources(_) => None,
            });
        let in_holes = self.recipe.texts().into_iter().flat_map(|text| {
            text.holes().into_iter().filter_map(|hole| match hole {
                Hole::Output { glob, .. } => Some((glob.as_ref()?, &text.span)),
                _ => None,
            })
        });
        for (glob, span) in listed.chain(in_holes) {
            let mistake = Glob::new(&Glob::for_file(glob, "file"), span).err();
            self.mistakes.extend(mistake.map(PlanError::from));
        }
    }

    /// The files that the body names: its programs, standard input, images and run files.
    fn implied(&mut self, sources: &mut Sources) -> Result<(), PlanError> {
        for (program, span) in programs(self.recipe) {
            if program.contains('/') && !program.starts_with('/') {
                self.literal(&program, span, IMPLIED);
            }
        }
        for text in files_read(self.recipe) {
            text.plain()
                .inspect(|path| self.literal(path, &text.span, IMPLIED));
        }
        let Body::Console(session) = &self.recipe.body else {
            return Ok(());
        };
        for config in session.configs() {
            let Some(path) = config.plain() else { continue };
            let Some(bytes) = self.db.file(&normalize(&path))? else {
                continue;
            };
            let needs = graph_console::config_needs(&path, &bytes)?;
            needs
                .files
                .iter()
                .for_each(|file| self.literal(file, &config.span, IMPLIED));
            sources.tools.extend(needs.programs);
            sources.variables.extend(needs.variables);
            sources.kvm |= needs.kvm;
        }
        Ok(())
    }

    fn glob(&mut self, pattern: &str, span: &Span, uses: Uses) {
        match Glob::new(pattern, span) {
            Ok(glob) if glob.is_literal() => self.literal(glob.base(), span, uses),
            Ok(glob) if is_output(glob.base()) => self.mistakes.push(not_a_source(pattern, span)),
            Ok(_) => self.walk(pattern, span, uses),
            Err(mistake) => self.mistakes.push(mistake.into()),
        }
    }

    fn literal(&mut self, path: &str, span: &Span, uses: Uses) {
        let path = normalize(path);
        let mut places = self.recipe.inputs.iter().flat_map(|input| &input.at);
        if uses == IMPLIED && places.any(|at| path == *at || beneath(at, &path).is_some()) {
            return;
        }
        if is_output(&path) {
            return self.mistakes.push(not_a_source(&path, span));
        }
        match self.db.kind(&path) {
            FileKind::File => self.add(
                path,
                Uses {
                    named: true,
                    ..uses
                },
            ),
            FileKind::Folder => {
                self.walk(&join(&Glob::escape(&path), "**"), span, uses);
                // An archive or an image of the folder holds these too.
                if uses.listed {
                    for folder in walk::empty_folders(self.db, Key::new(self.db, &*path)) {
                        self.add(folder.clone(), SHARED);
                    }
                }
            }
            // Such as `/dev/null`, whose content no key can hold.
            FileKind::Other if path.starts_with("/dev/") => {}
            FileKind::Absent | FileKind::Other => {
                self.mistakes.push(self.missing(&path, span).into())
            }
        }
    }

    fn missing(&self, path: &str, span: &Span) -> Diagnostic {
        let (folder, name) = split(path);
        let entries = self.db.folder(folder).unwrap_or_default();
        let files = entries
            .iter()
            .filter(|entry| entry.kind != EntryKind::Unnameable);
        let names_it = |config: &graph_kdl::Text| {
            config.span == *span && config.plain().is_some_and(|own| normalize(&own) != path)
        };
        let help = match &self.recipe.body {
            Body::Console(session) if session.configs().into_iter().any(names_it) => format!(
                "this run file names it; if a target makes it, add `inputs \"{{{{:TARGET/{name}}}}}\" at=\"{path}\"`"
            ),
            _ => "paths are relative to the workspace's root".into(),
        };
        Diagnostic::new(format!("there is no file `{path}`"), span)
            .help(help)
            .suggest(name, files.map(|entry| &entry.name))
    }

    fn walk(&mut self, pattern: &str, span: &Span, uses: Uses) {
        match walk::matching(self.db, Key::new(self.db, pattern)) {
            Ok(paths) => paths.iter().for_each(|path| self.add(path.clone(), uses)),
            Err(PlanError::Invalid(mistakes)) => {
                let placed = mistakes.iter().map(|mistake| {
                    Diagnostic {
                        span: span.clone(),
                        ..mistake.clone()
                    }
                    .into()
                });
                self.mistakes.extend(placed);
            }
            Err(error) => self.mistakes.push(error.clone()),
        }
    }

    fn add(&mut self, path: String, new: Uses) {
        if !self.excludes.covers(&path) {
            let uses = self.files.entry(path).or_default();
            uses.shared |= new.shared;
            uses.listed |= new.listed;
            uses.named |= new.named;
            uses.each |= new.each;
        }
    }
}

fn is_output(path: &str) -> bool {
    path == OUT || beneath(OUT, path).is_some()
}

fn not_a_source(path: &str, span: &Span) -> PlanError {
    Diagnostic::new(format!("`{path}` is an output, not a source"), span)
        .help("name it through its target, as in `{{//package:name/file}}`")
        .into()
}
