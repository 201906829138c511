//! `--junit`: a suite for each test and each failed build, and a case for each verdict.

use super::account::{Account, ReportedAction, ReportedTarget, excerpt_of};
use graph_build::{Status, Verdict};
use graph_cargo::TestVerdict;
use graph_kdl::Kind;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestRerun, TestSuite};
use std::io::{self, Write};

pub(super) fn write(account: &Account<'_>, to: &mut dyn Write) -> io::Result<()> {
    let mut report = Report::new("graph");
    report.set_time(account.recording.duration);
    let is_told = |it: &&ReportedTarget<'_>| {
        it.outcome.kind == Kind::Test || it.outcome.status == Status::Failed
    };
    report.add_test_suites(account.targets.iter().filter(is_told).map(suite));
    let interrupted = account.outcome.cancelled.then_some("it was interrupted");
    if let Some(error) = account.error.or(interrupted) {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(error);
        let mut suite = TestSuite::new("graph");
        suite.add_test_case(case("graph", "the build", status));
        report.add_test_suite(suite);
    }
    // Jenkins fails a report without a case, as when `--since` selects nothing.
    if report.tests == 0 {
        let mut suite = TestSuite::new("graph");
        suite.add_test_case(case("graph", "the build", TestCaseStatus::success()));
        report.add_test_suite(suite);
    }
    let xml = report.to_string().map_err(io::Error::other)?;
    // XML has no way to write these two.
    to.write_all(xml.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}").as_bytes())
}

fn case(class: &str, name: &str, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(name, status);
    case.set_classname(class);
    case
}

fn skipped(why: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(why);
    status
}

fn suite(target: &ReportedTarget<'_>) -> TestSuite {
    let label = &*target.outcome.label;
    let mut suite = TestSuite::new(label);
    suite.set_time(target.actions.iter().map(ReportedAction::duration).sum());
    let is_test = target.outcome.kind == Kind::Test;
    for action in &target.actions {
        if is_test || action.verdict == Verdict::Failed {
            suite.add_test_cases(cases(target, action));
        }
    }
    if target.actions.is_empty() && !target.outcome.status.is_ok() {
        suite.add_test_case(case(label, label, skipped("it did not get to run")));
    }
    suite
}

/// The single tests in an action's log. The action itself is a case unless they tell its verdict.
fn cases(target: &ReportedTarget<'_>, action: &ReportedAction<'_>) -> Vec<TestCase> {
    let (label, log) = (&*target.outcome.label, action.log());
    // Of an action that was tried again, the last attempt counts.
    let last = memchr::memmem::rfind(&log, b"; trying again\n");
    let last = last.filter(|&end| {
        let line = log[..end].rsplit(|&it| it == b'\n').next();
        line.is_some_and(|it| it.starts_with(b"graph: "))
    });
    let mut singles = graph_cargo::test_cases(&log[last.unwrap_or(0)..]);
    let has_failure = singles.iter().any(|it| it.verdict == TestVerdict::Failed);
    let is_told = match action.verdict {
        Verdict::Passed => !singles.is_empty() && !has_failure,
        Verdict::Failed => has_failure,
        _ => false,
    };
    if has_failure && action.verdict != Verdict::Failed {
        singles.clear();
    }
    let mut cases: Vec<_> = singles.iter().map(|it| single(label, action, it)).collect();
    cases.extend((!is_told).then(|| whole(target, action, &log)));
    if !action.has_run && action.verdict.is_pass() {
        cases
            .iter_mut()
            .for_each(|case| _ = case.add_property(("cached", "true")));
    }
    cases
}

fn single(label: &str, action: &ReportedAction<'_>, single: &graph_cargo::TestCase) -> TestCase {
    let status = match single.verdict {
        TestVerdict::Passed => TestCaseStatus::success(),
        TestVerdict::Ignored => skipped(&single.output),
        TestVerdict::Failed => {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            let output = excerpt_of(single.output.trim().as_bytes(), label);
            let first_line = output.lines().next().map(str::to_owned);
            status.set_message(first_line.unwrap_or_else(|| action.message()));
            status.set_description(output);
            status
        }
    };
    let class = [Some(label), action.file.as_deref(), Some(&single.suite)];
    let class: Vec<&str> = class.into_iter().flatten().collect();
    let mut case = case(class.join(" ").trim_end(), &single.name, status);
    case.time = single.duration;
    case
}

fn whole(target: &ReportedTarget<'_>, action: &ReportedAction<'_>, log: &[u8]) -> TestCase {
    let (label, mut status) = (&*target.outcome.label, TestCaseStatus::success());
    let log = excerpt_of(log, label);
    match action.verdict {
        Verdict::Passed => {}
        Verdict::Flaky => _ = status.add_rerun(TestRerun::new(NonSuccessKind::Failure)),
        Verdict::Cancelled | Verdict::Skipped => status = skipped("the build stopped first"),
        Verdict::Failed => {
            let is_to_blame =
                target.outcome.kind == Kind::Test && !target.outcome.tally.infrastructure;
            status = TestCaseStatus::non_success(match is_to_blame {
                true => NonSuccessKind::Failure,
                false => NonSuccessKind::Error,
            });
            status.set_message(action.message()).set_description(&*log);
        }
    }
    let mut case = case(label, action.file.as_deref().unwrap_or(label), status);
    case.set_time(action.duration());
    if action.verdict != Verdict::Failed && !log.is_empty() {
        case.set_system_out(log);
    }
    case
}
