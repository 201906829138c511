//! Mistakes, with their lines and carets.

use super::github;
use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use graph_cache::Root;
use graph_kdl::{Diagnostic, Span};
use graph_plan::{Disk, Tree};
use memchr::{memchr_iter, memchr2, memrchr2};
use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::Range;

/// More would only push the first, which often causes the rest, out of reach.
const MOST_SHOWN: usize = 100;
/// A longer line is named and not shown. A shorter one is cut to the window around its caret.
const LONGEST_LINE: usize = 16 << 10;
/// Of a message or a cure, which may quote anything.
const LONGEST_TEXT: usize = 4 << 10;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// The content of the files that places lie in. One that cannot be read is empty.
type FileContents<'d> = HashMap<&'d str, Cow<'d, [u8]>>;

pub(crate) fn diagnostics(mistakes: &[Diagnostic]) {
    print(&Level::ERROR, mistakes, FileContents::new());
}

/// For places in a text that is no file.
pub(crate) fn diagnostics_in(name: &str, text: &[u8], mistakes: &[Diagnostic]) {
    print(&Level::ERROR, mistakes, [(name, text.into())].into());
}

pub(crate) fn warnings(doubts: &[Diagnostic]) {
    print(&Level::WARNING, doubts, FileContents::new());
}

fn print<'d>(level: &Level<'static>, all: &'d [Diagnostic], mut contents: FileContents<'d>) {
    let width = console::Term::stderr().size_checked().map(|size| size.1);
    let renderer = match console::colors_enabled_stderr() {
        true => Renderer::styled(),
        false => Renderer::plain(),
    };
    let renderer = renderer.term_width(width.map_or(140, |width| width.max(40).into()));
    let mut paragraphs: Vec<String> = (all.iter().take(MOST_SHOWN))
        .map(|one| {
            let help = one
                .help
                .iter()
                .map(|help| Level::HELP.secondary_title(shortened(help)));
            let groups = [group(level, one, &mut contents)]
                .into_iter()
                .chain(help.map(Group::with_title));
            // Each by itself, or a gutter would join them.
            groups
                .map(|group| renderer.render(&[group]) + "\n")
                .collect()
        })
        .collect();
    if all.len() > MOST_SHOWN {
        paragraphs.push(format!("… and {} more\n", all.len() - MOST_SHOWN));
    }
    let text = paragraphs.join("\n");
    let text = if github::is_active() {
        github::inert(&text)
    } else {
        text
    };
    _ = io::stderr().write_all(text.as_bytes());
}

fn group<'d>(
    level: &Level<'static>,
    diagnostic: &'d Diagnostic,
    contents: &mut FileContents<'d>,
) -> Group<'d> {
    let related = (diagnostic.related.iter()).map(|(span, note)| (span, Some(note.as_str())));
    let mut lines: Vec<Line<'d>> = Vec::new();
    for (span, note) in [(&diagnostic.span, None)].into_iter().chain(related) {
        let Some(file) = span.file.as_deref() else {
            continue;
        };
        let read = || content_of(file).into();
        let line = Line::of(file, contents.entry(file).or_insert_with(read), span, note);
        let is_same = |known: &&mut Line<'_>| (known.file, known.number) == (file, line.number);
        match lines.iter_mut().find(is_same) {
            Some(known) => known.marks.extend(line.marks),
            None => lines.push(line),
        }
    }
    let title = level.clone().primary_title(shortened(&diagnostic.message));
    (lines.into_iter()).fold(Group::with_title(title), |group, line| line.add_to(group))
}

/// Empty for a pipe, which has been read already and might never end.
fn content_of(file: &str) -> Vec<u8> {
    let content = Root::open(".".as_ref()).and_then(|root| Disk::new(root).read(file));
    content.ok().flatten().unwrap_or_default()
}

/// The mistake as GitHub Actions shows it, beside its line.
pub(crate) fn annotation(mistake: &Diagnostic) -> String {
    let line_in = |file: &str| Line::of(file, &content_of(file), &mistake.span, None).number;
    github::mistake(mistake, mistake.span.file.as_deref().map(line_in))
}

/// Without its middle if it is long, and with nothing that a terminal would obey.
fn shortened(text: &str) -> String {
    let text = match text.len() > LONGEST_TEXT {
        true => {
            let head = &text[..text.floor_char_boundary(LONGEST_TEXT / 2)];
            let tail = &text[text.ceil_char_boundary(text.len() - LONGEST_TEXT / 2)..];
            &format!("{head}…{tail}")
        }
        false => text,
    };
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

/// One line of a file, and the places on it.
struct Line<'d> {
    file: &'d str,
    number: usize,
    column: usize,
    /// Empty if it is too long to show.
    text: String,
    /// The place without a note is the mistake's own.
    marks: Vec<(Range<usize>, Option<&'d str>)>,
}

impl<'d> Line<'d> {
    fn of(file: &'d str, content: &[u8], span: &Span, note: Option<&'d str>) -> Self {
        let (before, after) = content.split_at(span.start.min(content.len()));
        let before = before.strip_prefix(BOM).unwrap_or(before);
        let after = after.strip_prefix(BOM).unwrap_or(after);
        let lone_returns =
            memchr_iter(b'\r', before).filter(|at| before.get(at + 1) != Some(&b'\n'));
        let number = 1 + memchr_iter(b'\n', before).count() + lone_returns.count();
        let lead = &before[memrchr2(b'\r', b'\n', before).map_or(0, |at| at + 1)..];
        let after = &after[..after.len().min(LONGEST_LINE + 1)];
        let rest = &after[..memchr2(b'\r', b'\n', after).unwrap_or(after.len())];
        let is_continuation = |byte: &&u8| (0x80..0xc0).contains(*byte);
        let column = 1 + lead.len() - lead.iter().filter(is_continuation).count();
        let (lead, rest) = match lead.len() + rest.len() > LONGEST_LINE {
            true => Default::default(),
            false => (lead, rest),
        };
        let (marked, trail) = rest.split_at(span.len.min(rest.len()));
        let [lead, marked, trail] = [lead, marked, trail].map(String::from_utf8_lossy);
        Self {
            file,
            number,
            column,
            marks: vec![(lead.len()..lead.len() + marked.len(), note)],
            text: [lead, marked, trail].concat(),
        }
    }

    fn add_to(self, group: Group<'d>) -> Group<'d> {
        let is_sound = |(range, _): &(Range<usize>, _)| self.text.get(range.clone()).is_some();
        if self.text.is_empty() || !self.marks.iter().all(is_sound) {
            return group.element(
                Origin::path(self.file)
                    .line(self.number)
                    .char_column(self.column),
            );
        }
        let annotations = self.marks.into_iter().map(|(range, note)| match note {
            Some(note) => AnnotationKind::Context.span(range).label(note),
            None => AnnotationKind::Primary.span(range),
        });
        let snippet = Snippet::source(self.text).line_start(self.number);
        group.element(snippet.path(self.file).annotations(annotations))
    }
}
