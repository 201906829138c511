//! `graph list`.

use crate::failure::Failure;
use crate::{build, render, root};
use console::{Alignment, Term, measure_text_width, pad_str, style, truncate_str};
use graph_kdl::{Pattern, Spanned};
use graph_plan::{Head, Plan, Purpose, Selection};
use graph_query::{AnswerFormat, QueryAnswer};
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

/// A longer label does not widen the column for all.
const WIDEST_LABEL: usize = 48;

#[derive(clap::Args)]
pub(crate) struct ListArgs {
    /// Which targets, and variables as NAME=value [default: all]
    #[arg(value_name = "PATTERN")]
    words: Vec<String>,
    #[command(flatten)]
    tags: build::Tags,
    /// Print the targets as one JSON document
    #[arg(long)]
    json: bool,
}

pub(crate) fn main(args: &ListArgs) -> Result<ExitCode, Failure> {
    root::enter()?;
    let (planner, patterns) = root::planner_for(&args.words)?;
    let mut selection = Selection {
        patterns,
        purpose: Purpose::Inspect,
        ..Selection::default()
    };
    args.tags.narrow(&mut selection);
    root::inspect(planner, |workspace| {
        let plan = workspace.plan(&selection)?;
        let mut out = BufWriter::new(io::stdout().lock());
        if args.json {
            QueryAnswer::requested(plan, AnswerFormat::Json).write(&mut out)?;
        } else if plan.requested.is_empty() {
            render::remark("there are no such targets");
        } else {
            table(&plan, &workspace.settings.default, &mut out)?;
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    })
}

fn table(plan: &Plan<'_>, default: &[Spanned<Pattern>], out: &mut impl Write) -> io::Result<()> {
    let mut heads: Vec<&Head<'_>> = plan.requested.iter().map(|&node| &plan[node]).collect();
    heads.sort_by_cached_key(|head| (head.package(), head.name()));
    let widths = heads.iter().map(|head| measure_text_width(head.label));
    let width = widths.filter(|&width| width <= WIDEST_LABEL).max();
    let window = Term::stdout().size_checked().map(|(_, columns)| columns);
    for head in heads {
        let target = head.target();
        let is_default =
            (default.iter()).any(|it| it.value == Pattern::Exact(target.label.clone()));
        let marks = is_default.then_some("default").into_iter();
        let marks: Vec<&str> = marks.chain(head.tags.iter().copied()).collect();
        let marks = (!marks.is_empty()).then(|| format!("[{}]", marks.join(", ")));
        let remarks: Vec<String> = target.about.into_iter().chain(marks).collect();
        let remarks = remarks.join(" ").replace(char::is_control, " ");
        let label = pad_str(head.label, width.unwrap_or(0), Alignment::Left, None);
        let line = format!(
            "{}  {:5}  {remarks}",
            style(label).bold(),
            style(head.kind).cyan()
        );
        let line = match window {
            // The label is what the user came for, so it stays whole.
            Some(columns) => {
                let room = usize::from(columns).max(measure_text_width(head.label) + 1);
                truncate_str(line.trim_end(), room, "…")
            }
            None => line.trim_end().into(),
        };
        writeln!(out, "{line}")?;
    }
    Ok(())
}
