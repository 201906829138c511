//! The files that tell of a build: JUnit, a trace and a page.

mod account;
mod junit;
mod page;
mod recorder;
mod trace;

pub(crate) use account::BuildEnding;
pub(crate) use recorder::ReportRecorder;

use crate::failure::Failure;
use crate::overwrite;
use account::Account;
use graph_build::History;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

type Writer = fn(&Account<'_>, &mut dyn Write) -> io::Result<()>;

struct ReportFormat {
    option: &'static str,
    write: Writer,
    /// Whether a file that starts so is such a report.
    is_own: fn(&str) -> bool,
}

const FORMATS: [ReportFormat; 3] = [
    ReportFormat {
        option: "--junit",
        write: junit::write,
        is_own: |start| start.contains(r#"<testsuites name="graph""#),
    },
    ReportFormat {
        option: "--profile",
        write: trace::write,
        is_own: |start| start.starts_with(trace::START),
    },
    ReportFormat {
        option: "--report",
        write: page::write,
        is_own: |start| start.contains(page::POLICY),
    },
];

#[derive(clap::Args)]
#[command(next_help_heading = "Reports")]
pub(crate) struct ReportFiles {
    /// Write the verdicts as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write a trace that Perfetto opens
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Write an HTML page with the graph, a timeline and the logs
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl ReportFiles {
    fn asked_for(&self) -> impl Iterator<Item = (&PathBuf, ReportFormat)> {
        let paths = [&self.junit, &self.profile, &self.report].into_iter();
        (paths.zip(FORMATS)).filter_map(|(path, format)| Some((path.as_ref()?, format)))
    }

    /// Only a build that is to be told of is recorded. Earlier reports go now, so that a build
    /// which is killed does not seem to have passed.
    pub(crate) fn recorder(&self) -> Result<Option<ReportRecorder>, Failure> {
        for (path, format) in self.asked_for() {
            overwrite::check(format.option, path, format.is_own)?;
            if path.symlink_metadata().is_ok_and(|it| it.is_file()) {
                _ = File::create(path);
            }
        }
        Ok(self.asked_for().next().map(|_| ReportRecorder::new()))
    }

    /// Writes all that can be written. The paths start at `here`.
    pub(crate) fn write(
        &self,
        here: &Path,
        recorder: ReportRecorder,
        ending: BuildEnding<'_>,
    ) -> Result<(), Failure> {
        let (history, recording) = (History::open(&crate::root::current()?), recorder.finish());
        let account = Account::new(ending, &recording, &history);
        let write = |path: &Path, writer: Writer| {
            path.parent().map(fs::create_dir_all).transpose()?;
            let mut file = BufWriter::new(File::create(path)?);
            writer(&account, &mut file)?;
            file.flush()
        };
        let problems = self.asked_for().filter_map(|(path, format)| {
            let error: io::Error = write(&here.join(path), format.write).err()?;
            Some(format!("cannot write `{}`: {error}", path.display()))
        });
        match problems.collect::<Vec<_>>().join("; ") {
            none if none.is_empty() => Ok(()),
            problems => Err(Failure::Infrastructure(problems)),
        }
    }
}
