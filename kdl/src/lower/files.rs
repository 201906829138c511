//! The settings that name files: `inputs`, `each`, `outputs` and the like.

use super::compact;
use crate::reader::NodeReader;
use crate::value::Value;
use crate::{
    Diagnostic, Each, Files, InputArgument, Placeholder, Span, Spanned, Text, TextPart, path,
};
use rustc_hash::FxHashMap;

/// The inputs, and the globs that exclude.
pub(super) fn inputs(node: &mut NodeReader<'_>) -> (Vec<InputArgument>, Vec<Spanned<String>>) {
    let (mut inputs, mut excludes) = (Vec::new(), Vec::new());
    let mut places: FxHashMap<String, &Span> = FxHashMap::default();
    for mut line in node.children(&["inputs"]) {
        let mut words = Vec::new();
        for value in line.args("a file or a glob") {
            words.extend(value.words().into_iter().map(Text::flatten));
        }
        let optional = line.is_on("optional");
        let at = line.prop("at").and_then(|value| {
            if words.len() > 1 || words.iter().any(|word| exclusion(word).is_some()) {
                return value.refuse(
                    "`at=` places one file or folder",
                    "give each its own `inputs` line",
                );
            }
            let at = value
                .without_placeholders(&line.ok(path::confined(value.word()?, "the workspace"))?)?;
            if let Some(first) = places.insert(at.clone(), value.span()) {
                let error =
                    Diagnostic::new(format!("two inputs are placed at `{at}`"), value.span());
                line.error(error.related(first, "first here").help("keep one of them"));
            }
            Some(at)
        });
        inputs.reserve_exact(if inputs.is_empty() { words.len() } else { 0 });
        for word in words {
            match exclusion(&word) {
                Some(glob) => excludes.extend(line.ok(exclude(glob))),
                None => inputs.extend(line.ok(files(word)).map(|files| InputArgument {
                    files,
                    at: at.clone(),
                    optional,
                })),
            }
        }
    }
    (compact(inputs), excludes)
}

/// What follows a leading `!`, in a word without variables.
fn exclusion(word: &Text) -> Option<Text> {
    let head = TextPart::Literal(word.literal_prefix().strip_prefix('!')?.into());
    Some(Text {
        parts: [&[head], &word.parts[1..]].concat(),
        span: word.span.clone(),
    })
}

fn exclude(glob: Text) -> Result<Spanned<String>, Diagnostic> {
    if let Some(placeholder) = glob.placeholders().first() {
        let error = Diagnostic::new(
            format!("an exclusion cannot hold `{placeholder}`"),
            &glob.span,
        );
        return Err(
            error.help("exclude by a glob of the workspace, or narrow the glob that includes")
        );
    }
    let glob = path::per_file(glob)?;
    Ok(Spanned {
        value: glob.string(&|_| Vec::new()),
        span: glob.span,
    })
}

/// What a word without variables names.
fn files(word: Text) -> Result<Files, Diagnostic> {
    let Text { parts, span } = &word;
    if let [
        TextPart::Placeholder(Placeholder::Output { label, glob }),
        rest @ ..,
    ] = parts.as_slice()
    {
        // `{{:a}}/b` is `{{:a/b}}`.
        let glob = match rest {
            [] => glob.clone(),
            [TextPart::Literal(slash)] if slash == "/" => glob.clone(),
            [TextPart::Literal(slash), ..] if slash.starts_with('/') => {
                let head = glob.clone().unwrap_or_else(|| Text::literal("."));
                let whole = Text {
                    parts: [&head.parts, rest].concat(),
                    span: span.clone(),
                };
                Some(path::confined(whole, "that target's outputs")?)
            }
            _ => {
                let error =
                    Diagnostic::new(format!("`{word}` does not name outputs of `{label}`"), span);
                return Err(error.help("put the whole glob inside the braces, as in {{:name/*.o}}"));
            }
        };
        return Ok(Files::Outputs {
            label: Spanned {
                value: label.clone(),
                span: span.clone(),
            },
            glob,
        });
    }
    let lead = word.literal_prefix();
    if lead.starts_with(':') || (lead.starts_with("//") && lead.contains(':')) {
        let message = format!("`{word}` is a label, but a file is needed here");
        let help = format!("for its outputs, write \"{{{{{word}}}}}\"");
        return Err(Diagnostic::new(message, span).help(help));
    }
    let glob = path::per_file(word)?;
    if glob.literal_prefix().starts_with("graph-out/") || glob.as_literal() == Some("graph-out") {
        let error = Diagnostic::new("an output cannot be named by its path", &glob.span);
        return Err(error.help(
            "name its target, as in \"{{//package:name/file}}\", so that it is built first",
        ));
    }
    Ok(Files::Sources(glob))
}

pub(super) fn each(mut line: NodeReader<'_>) -> Option<Each> {
    let (given, mut each) = (line.args("a glob"), Each::default());
    for word in given.iter().flat_map(Value::words).map(Text::flatten) {
        if let Some(placeholder) = word
            .placeholders()
            .into_iter()
            .find(|placeholder| placeholder.is_per_file())
        {
            let message = format!("`each` cannot use `{placeholder}`, which it defines");
            let error = Diagnostic::new(message, &word.span).help("use a wildcard");
            return line.ok(Err(error));
        }
        match exclusion(&word) {
            Some(glob) => each.excludes.push(line.ok(exclude(glob))?),
            None => each.files.push(line.ok(files(word))?),
        }
    }
    // A list may be empty in one configuration.
    if each.files.is_empty() && !given.iter().any(Value::has_braces) {
        return (given.last()?).refuse("`each` needs files to include", "add a glob without `!`");
    }
    Some(each)
}

/// Those that must appear, and those that may.
pub(super) fn outputs(node: &mut NodeReader<'_>) -> (Vec<Text>, Vec<Text>) {
    let (mut required, mut optional) = (Vec::new(), Vec::new());
    for mut line in node.children(&["outputs"]) {
        let outputs = match line.is_on("optional") {
            true => &mut optional,
            false => &mut required,
        };
        let words = line
            .args("a file's name")
            .into_iter()
            .flat_map(|it| it.words());
        outputs.extend(words.filter_map(|word| line.ok(under_out(word))));
    }
    (compact(required), compact(optional))
}

/// A folder of the workspace, or one among the outputs of this or another target.
pub(super) fn cwd(mut line: NodeReader<'_>) -> Option<Text> {
    let value = line.arg("a folder")?;
    let folder = value.word()?.flatten();
    let is_allowed = |(position, part): (usize, &TextPart)| match part {
        TextPart::Placeholder(Placeholder::Out | Placeholder::Output { .. }) => position == 0,
        TextPart::Placeholder(placeholder) => placeholder.is_per_file(),
        _ => part.literal().is_some(),
    };
    let masked = folder.masked();
    let leads_out = masked.starts_with('/') || masked.split('/').any(|name| name == "..");
    if leads_out || !folder.parts.iter().enumerate().all(is_allowed) {
        return value.refuse(
            format!("`{folder}` is not a folder of the workspace"),
            "write a relative path with no `..` in it; it may begin with {{out}} or {{:name}}",
        );
    }
    Some(folder)
}

/// One name under `{{out}}`.
pub(super) fn output(value: Value<'_>) -> Option<Text> {
    value.ok(under_out(value.word()?))
}

fn under_out(name: Text) -> Result<Text, Diagnostic> {
    path::confined(name, "the output folder")
}
