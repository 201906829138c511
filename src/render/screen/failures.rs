//! The failures, kept until the build has ended.

use super::manner::Manner;
use super::news;
use super::outlet::Outlet;
use crate::render::github;
use crate::render::text::{clean, count, excerpt, quoted};
use console::{colors_enabled_stderr, style};
use graph_build::ActionName;
use graph_cache::store::LogWriter;
use graph_kdl::Kind;

/// The others have had their line, and `graph log` has their output.
const MOST_SHOWN: usize = 50;
const ANNOTATED_LINES: usize = 15;

#[derive(Default)]
pub(super) struct Failures {
    shown: Vec<Failed>,
    others: usize,
}

struct Failed {
    name: String,
    label: String,
    kind: Kind,
    log: String,
    message: String,
    hints: Vec<String>,
}

impl Failures {
    pub(super) fn add(
        &mut self,
        action: ActionName<'_>,
        log: &LogWriter,
        message: &str,
        hints: &[String],
    ) {
        if self.shown.len() == MOST_SHOWN {
            self.others += 1;
            return;
        }

        let plain = |text: &str| clean(text.as_bytes(), false);
        self.shown.push(Failed {
            name: action.to_string(),
            label: action.label.to_owned(),
            kind: action.kind,
            log: excerpt(
                &news::without_progress(log),
                action.label,
                colors_enabled_stderr(),
            ),
            message: plain(message),
            hints: hints.iter().map(|hint| plain(hint)).collect(),
        });
    }

    pub(super) fn show(mut self, manner: &Manner, outlet: &mut Outlet) {
        let word = |word| style(word).for_stderr().bold();
        self.shown.sort_by(|a, b| a.name.cmp(&b.name));
        let options =
            std::cell::LazyCell::new(|| manner.options.as_ref().map(|it| it()).unwrap_or_default());
        for failed in &self.shown {
            let Failed {
                name, log, message, ..
            } = failed;
            let mut text = "\n".to_owned();
            if !log.is_empty() {
                let heading = style(format!("──── output of {name}")).for_stderr();
                text += &format!("{}\n{log}", heading.red());
            }
            text += &format!("{} {name}: {message}\n", word("error:").red());
            for hint in &failed.hints {
                text += &format!("{} {hint}\n", word("help:").cyan());
            }
            text += &format!(
                "{} {}\n",
                word("repeat:").cyan(),
                failed.command(manner, &options)
            );
            outlet.say(&text);
            if outlet.on_github {
                outlet.say_verbatim(&failed.annotation());
            }
        }
        if self.others > 0 {
            let others = count(self.others, "more failure");
            outlet.say(&format!(
                "\n{others}: `graph log LABEL` prints the output\n"
            ));
        }
        if !self.shown.is_empty() {
            outlet.say("\n");
        }
    }
}

impl Failed {
    fn command(&self, manner: &Manner, options: &str) -> String {
        let (verb, arguments) = match self.kind {
            Kind::Test => ("test", &manner.arguments[..]),
            Kind::Task => ("run", &manner.arguments[..]),
            _ => ("build", &[][..]),
        };
        let mut command = format!("graph {verb} {}{options}", quoted(&self.label));
        command.extend((!arguments.is_empty()).then_some(" --"));
        command.extend(arguments.iter().map(|word| format!(" {}", quoted(word))));
        command
    }

    fn annotation(&self) -> String {
        let log = console::strip_ansi_codes(&self.log);
        let lines: Vec<&str> = log.lines().collect();
        let last = &lines[lines.len().saturating_sub(ANNOTATED_LINES)..];
        let hints = self.hints.iter().map(String::as_str);
        let lines = [&*self.message]
            .into_iter()
            .chain(hints)
            .chain(last.iter().copied());
        let message = lines.collect::<Vec<_>>().join("\n");
        github::error(&format!("{} failed", self.name), &message)
    }
}
