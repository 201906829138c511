//! The files that tell of a build: JUnit, a trace and a page.

mod account;
mod junit;
mod page;
mod recorder;
mod trace;

pub(crate) use account::Ending;
pub(crate) use recorder::Recorder;

use crate::failure::Failure;
use account::Account;
use graph_build::History;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

type Writer = fn(&Account<'_>, &mut dyn Write) -> io::Result<()>;

#[derive(clap::Args)]
#[command(next_help_heading = "Reports")]
pub(crate) struct Files {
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

impl Files {
    fn asked_for(&self) -> impl Iterator<Item = (&PathBuf, Writer)> {
        let writers: [Writer; 3] = [junit::write, trace::write, page::write];
        let paths = [&self.junit, &self.profile, &self.report].into_iter();
        (paths.zip(writers)).filter_map(|(path, writer)| Some((path.as_ref()?, writer)))
    }

    /// Only a build that is to be told of is recorded.
    pub(crate) fn recorder(&self) -> Option<Recorder> {
        self.asked_for().next().map(|_| Recorder::new())
    }

    /// Writes all that can be written. The paths start at `here`.
    pub(crate) fn write(
        &self,
        here: &Path,
        recorder: Recorder,
        ending: Ending<'_>,
    ) -> Result<(), Failure> {
        let (history, recording) = (History::open(&crate::root::current()?), recorder.finish());
        let account = Account::new(ending, &recording, &history);
        let write = |path: &Path, writer: Writer| {
            path.parent().map(fs::create_dir_all).transpose()?;
            let mut file = BufWriter::new(File::create(path)?);
            writer(&account, &mut file)?;
            file.flush()
        };
        let problems = self.asked_for().filter_map(|(path, writer)| {
            let error: io::Error = write(&here.join(path), writer).err()?;
            Some(format!("cannot write `{}`: {error}", path.display()))
        });
        match problems.collect::<Vec<_>>().join("; ") {
            none if none.is_empty() => Ok(()),
            problems => Err(Failure::Surroundings(problems)),
        }
    }
}
