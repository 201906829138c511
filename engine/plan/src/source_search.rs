//! Finds the files that a declaration names.

use crate::body::{files_read, per_file_inputs, programs, source_inputs};
use crate::gateway::{Db, Key};
use crate::layout::{beneath, is_output, join, normalize, split};
use crate::per_file::{has_wildcard_before_stem, matches_per_file, with_any_stem};
use crate::sources::{EACH, LISTED, NO_USE, SHARED};
use crate::{
    EntryKind, Glob, GlobList, PlanError, Source, SourceUses, Sources, refuse_clashes, walk,
};
use graph_cache::FileKind;
use graph_kdl::{Body, Diagnostic, Files, Placeholder, Recipe, Span, Text};
use std::collections::{BTreeMap, BTreeSet};

pub(crate) struct SourceSearch<'a> {
    db: &'a dyn Db,
    recipe: &'a Recipe,
    pub excludes: GlobList,
    files: BTreeMap<String, SourceUses>,
    /// The input that is being looked for may be absent.
    optional: bool,
    mistakes: Vec<PlanError>,
}

impl<'a> SourceSearch<'a> {
    /// Finds the files of `each` and `inputs`.
    pub(crate) fn start(db: &'a dyn Db, recipe: &'a Recipe) -> Result<Self, PlanError> {
        let mut search = Self {
            db,
            recipe,
            excludes: GlobList::new(&recipe.excludes)?,
            files: BTreeMap::new(),
            optional: false,
            mistakes: Vec::new(),
        };
        search.declared();
        search.check_late_globs();
        Ok(search)
    }

    /// Those found so far.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &String> + Clone {
        self.files.keys()
    }

    /// All that was found, sorted, or else every mistake.
    pub(crate) fn finish(self) -> Result<Vec<Source>, PlanError> {
        PlanError::collect(self.mistakes.into_iter().map(Err::<(), _>))?;
        let files = self.files.into_iter();
        Ok(files.map(|(path, uses)| Source { path, uses }).collect())
    }

    fn declared(&mut self) {
        let each = self.each();
        let has_outputs =
            (self.recipe.each_files().iter()).any(|it| matches!(it, Files::Outputs { .. }));
        let mut optional = Vec::new();
        for (text, is_optional) in source_inputs(self.recipe) {
            if !text.placeholders().is_empty() {
                optional.extend(is_optional.then_some(text));
                continue;
            }
            self.optional = is_optional;
            for pattern in text.words(&|_| Vec::new()) {
                self.glob(&pattern, &text.span, LISTED);
            }
        }
        for text in per_file_inputs(self.recipe) {
            self.optional = optional.iter().any(|it| std::ptr::eq(*it, text));
            self.per_file(text, &each);
            if has_outputs {
                // Some files of this `each` are outputs, so any name may turn up.
                let anything = |placeholder: &Placeholder| {
                    vec![
                        if *placeholder == Placeholder::Stem {
                            "*"
                        } else {
                            "**"
                        }
                        .to_owned(),
                    ]
                };
                let pattern = text.string(&anything);
                self.glob(&pattern, &text.span, NO_USE);
                // A name may turn out to be a folder's.
                self.glob(&join(&pattern, "**"), &text.span, NO_USE);
            }
        }
        self.optional = false;
    }

    /// What an input such as `{{stem}}.h` names for these files.
    fn per_file(&mut self, text: &Text, files: &[String]) {
        if !has_wildcard_before_stem(text) {
            for file in files {
                self.glob(&Glob::for_file(text, file), &text.span, NO_USE);
            }
            return;
        }
        // One walk serves all the stems, where each would go through the same folders.
        let declared = std::mem::take(&mut self.files);
        for pattern in BTreeSet::from_iter(files.iter().map(|file| with_any_stem(text, file))) {
            self.glob(&pattern, &text.span, NO_USE);
        }
        let candidates = std::mem::replace(&mut self.files, declared);
        let paths = Vec::from_iter(candidates.keys().map(String::as_str));
        let files = Vec::from_iter(files.iter().map(String::as_str));
        match matches_per_file(text, &files, &paths) {
            Ok(found) => {
                (found.into_iter().flatten()).for_each(|at| self.add(paths[at].into(), NO_USE))
            }
            Err(mistake) => self.mistakes.push(mistake.into()),
        }
    }

    /// The sources of the `each`. What it excludes may still be among the `inputs`, which come later.
    fn each(&mut self) -> Vec<String> {
        let Some(each) = &self.recipe.each else {
            return Vec::new();
        };
        for files in &each.files {
            if let Files::Sources(text) = files {
                self.glob(&text.string(&|_| Vec::new()), &text.span, EACH);
            }
        }
        match GlobList::new(&each.excludes) {
            Ok(excluded) => self.files.retain(|path, _| !excluded.covers(path)),
            Err(mistake) => self.mistakes.push(mistake.into()),
        }
        let files = Vec::from_iter(self.files.keys().cloned());
        let clash = refuse_clashes(self.recipe, &files).err();
        self.mistakes.extend(clash.map(PlanError::from));
        files
    }

    /// Those over outputs and in `for=` are matched only when an action is due, which
    /// is too late to find that one is wrong.
    fn check_late_globs(&mut self) {
        let pattern = |glob| Glob::for_file(glob, "file");
        let listed = self.recipe.files().filter_map(|files| match files {
            Files::Outputs { label, glob } => Some((pattern(glob.as_ref()?), &label.span)),
            Files::Sources(_) => None,
        });
        let in_placeholders = self.recipe.texts().into_iter().flat_map(|text| {
            text.placeholders()
                .into_iter()
                .filter_map(|placeholder| match placeholder {
                    Placeholder::Output { glob, .. } => Some((pattern(glob.as_ref()?), &text.span)),
                    Placeholder::Matches { glob, .. } => Some((glob.clone(), &text.span)),
                    _ => None,
                })
        });
        for (glob, span) in listed.chain(in_placeholders) {
            let mistake = Glob::new(&glob, span).err();
            self.mistakes.extend(mistake.map(PlanError::from));
        }
    }

    /// The files that the body names: its programs, standard input, images and run files.
    pub(crate) fn implied(&mut self, sources: &mut Sources) -> Result<(), PlanError> {
        self.excludes = GlobList::default();
        for (program, span) in programs(self.recipe) {
            if program.contains('/') && !program.starts_with('/') {
                self.literal(&program, span, SHARED);
            }
        }
        for text in files_read(self.recipe) {
            text.plain()
                .inspect(|path| self.literal(path, &text.span, SHARED));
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
                .for_each(|file| self.literal(file, &config.span, SHARED));
            sources.tools.extend(needs.programs);
            sources.variables.extend(needs.variables);
            sources.kvm |= needs.kvm;
        }
        Ok(())
    }

    fn glob(&mut self, pattern: &str, span: &Span, uses: SourceUses) {
        match Glob::new(pattern, span) {
            Ok(glob) if glob.is_literal() => self.literal(glob.base(), span, uses),
            Ok(glob) if is_output(glob.base()) => self.mistakes.push(not_a_source(pattern, span)),
            Ok(_) => self.walk(pattern, span, uses),
            Err(mistake) => self.mistakes.push(mistake.into()),
        }
    }

    fn literal(&mut self, path: &str, span: &Span, uses: SourceUses) {
        let path = normalize(path);
        let mut places = self.recipe.inputs.iter().flat_map(|input| &input.at);
        if uses == SHARED && places.any(|at| path == *at || beneath(at, &path).is_some()) {
            return;
        }
        if is_output(&path) {
            return self.mistakes.push(not_a_source(&path, span));
        }
        match self.db.kind(&path) {
            FileKind::File => self.add(path, uses),
            FileKind::Folder => {
                self.walk(&join(&Glob::escape(&path), "**"), span, uses);
                match walk::unmatched(self.db, Key::new(self.db, &*path)) {
                    // An archive or an image of the folder holds these too.
                    Ok(more) if uses.listed => {
                        let ignored = SourceUses {
                            ignored: true,
                            ..uses
                        };
                        more.ignored_files
                            .iter()
                            .for_each(|it| self.add(it.clone(), ignored));
                        more.empty_folders
                            .iter()
                            .for_each(|it| self.add(it.clone(), SHARED));
                    }
                    Ok(_) => {}
                    Err(error) => self.mistakes.push(error.clone()),
                }
            }
            // Such as `/dev/null`, whose content no key can hold.
            FileKind::Other if path.starts_with("/dev/") => {}
            FileKind::Absent if self.optional => {}
            FileKind::Absent | FileKind::Other => {
                self.mistakes.push(self.missing(&path, span, uses).into())
            }
        }
    }

    fn missing(&self, path: &str, span: &Span, uses: SourceUses) -> Diagnostic {
        let (folder, name) = split(path);
        let entries = self.db.folder(folder).unwrap_or_default();
        let files = entries
            .iter()
            .filter(|entry| entry.kind != EntryKind::Unnameable);
        let names_it = |config: &Text| {
            config.span == *span && config.plain().is_some_and(|own| normalize(&own) != path)
        };
        let help = match &self.recipe.body {
            Body::Console(session) if session.configs().into_iter().any(names_it) => format!(
                "this run file names it; if a target makes it, add `inputs \"{{{{:TARGET/{name}}}}}\" at=\"{path}\"`"
            ),
            _ if !uses.listed => "paths are relative to the workspace's root".into(),
            _ => "paths are relative to the workspace's root; if it may be absent, add `optional=#true`".into(),
        };
        Diagnostic::new(format!("there is no file `{path}`"), span)
            .help(help)
            .suggest(name, files.map(|entry| &entry.name))
    }

    fn walk(&mut self, pattern: &str, span: &Span, uses: SourceUses) {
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

    pub(crate) fn add(&mut self, path: String, new: SourceUses) {
        if !self.excludes.covers(&path) {
            let uses = self.files.entry(path).or_default();
            uses.shared |= new.shared;
            uses.listed |= new.listed;
            uses.ignored |= new.ignored;
            uses.each |= new.each;
        }
    }
}

fn not_a_source(path: &str, span: &Span) -> PlanError {
    Diagnostic::new(format!("`{path}` is an output, not a source"), span)
        .help("name it through its target, as in `{{//package:name/file}}`")
        .into()
}
