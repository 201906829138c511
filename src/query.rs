//! `graph query`.

use crate::failure::{Failure, REQUEST_IS_WRONG};
use crate::{render, root};
use graph_build::boards::BoardHost;
use graph_kdl::Overrides;
use graph_plan::{Disk, Planner};
use graph_query::{AnswerFormat, EXPRESSION, Query, QueryContext};

use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;

pub(crate) const HELP: &str = "\
Expressions:
  //pkg:name, //pkg:*, //pkg/..., name   Targets. Wildcards take tasks and `manual` ones too
  deps(x), deps(x, DEPTH)                x, and what it depends on
  rdeps(x), rdeps(x, DEPTH)              x, and what depends on it
  path(a, b)                             A shortest chain of dependencies from a to b
  kind(test, x), tag(slow, x)            Those of x with that kind or tag; without x, of all
  needs(NAME)                            Those that ask for that resource, or for a pool of it
  owners(FILE)                           Those that read or make that file, folder or glob
  inputs(x)                              The source files that x reads
  affected(REF)                          Those that the changes since REF reach
  a + b, a - b, a ^ b                    Union, difference and intersection, from left to right

Examples:
  graph query 'kind(test, rdeps(owners(src/main.c)))'
  graph query 'deps(//:app)' --format dot | dot -Tsvg > app.svg";

#[derive(clap::Args)]
pub(crate) struct QueryArgs {
    /// The expression, and variables as NAME=value
    #[arg(value_name = "EXPRESSION", required = true)]
    words: Vec<String>,
    /// How to print the answer
    #[arg(long, value_enum, default_value = "labels")]
    format: FormatName,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FormatName {
    Labels,
    Json,
    Tree,
    Dot,
    Mermaid,
}

pub(crate) fn main(args: &QueryArgs) -> Result<ExitCode, Failure> {
    let is_override = |word: &String| root::assignment(word).is_some();
    let (settings, words): (Vec<_>, Vec<_>) = args.words.iter().cloned().partition(is_override);
    let (_, overrides) = root::patterns_and_overrides(&settings)?;
    let expression = words.join(" ");
    let format = match args.format {
        FormatName::Labels => AnswerFormat::Labels,
        FormatName::Json => AnswerFormat::Json,
        FormatName::Tree => AnswerFormat::Tree,
        FormatName::Dot => AnswerFormat::Dot,
        FormatName::Mermaid => AnswerFormat::Mermaid,
    };
    match answer(&expression, &overrides, format) {
        Err(Failure::Invalid(mistakes)) => {
            render::diagnostics_in(EXPRESSION, expression.as_bytes(), &mistakes);
            Ok(REQUEST_IS_WRONG.into())
        }
        result => result.map(|()| ExitCode::SUCCESS),
    }
}

fn answer(expression: &str, overrides: &Overrides, format: AnswerFormat) -> Result<(), Failure> {
    let query = Query::parse(expression)?;
    let here = root::enter()?;
    let planner = Planner::new(Arc::new(Disk::new(root::current()?)), overrides.clone());
    root::inspect(planner, |workspace| {
        let context = QueryContext {
            root: &root::current()?,
            here: &here,
            overrides,
            lab: &|| Ok(BoardHost::open(&workspace.settings.lab)?.lab),
        };
        let answer = query.answer(workspace, &context, format)?;
        if answer.is_empty() && io::stdout().is_terminal() {
            render::remark("the answer is empty");
        }
        let mut out = BufWriter::new(io::stdout().lock());
        answer.write(&mut out)?;
        Ok(out.flush()?)
    })
}
