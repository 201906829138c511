//! Has make and ninja share the build's job slots.

use super::CallTool;
use graph_trace::CommandLine;

/// The command line with which a make or a ninja shares the build's job slots, if it is to.
///
/// A Makefile that was never run in parallel may not survive it, so make has to ask with `-j`.
pub(crate) fn sharing_jobs(
    tool: CallTool,
    mut line: CommandLine,
    flags: &str,
) -> Option<CommandLine> {
    const NAME: &[u8] = b"MAKEFLAGS=";
    let own = line
        .env
        .iter()
        .find_map(|it| it.strip_prefix(NAME))
        .unwrap_or_default();
    let own = String::from_utf8(own.to_vec())
        .ok()
        .filter(|it| graph_process::jobserver_address(it).is_none())?;
    if tool == CallTool::Make {
        let is_number = |text: &[u8]| text.iter().all(u8::is_ascii_digit);
        let count = |arg: &Vec<u8>| {
            let rest = arg
                .strip_prefix(b"--jobs=")
                .or(arg.strip_prefix(b"--jobs"))
                .or(arg.strip_prefix(b"-j"));
            rest.filter(|it| is_number(it)).map(<[u8]>::to_vec)
        };
        let (at, joined) = line
            .args
            .iter()
            .enumerate()
            .find_map(|(at, arg)| Some((at, count(arg)?)))?;
        let is_apart = joined.is_empty()
            && line
                .args
                .get(at + 1)
                .is_some_and(|it| !it.is_empty() && is_number(it));
        let asked = line
            .args
            .drain(at..=at + usize::from(is_apart))
            .next_back()?;
        if joined == b"1" || asked == b"1" || line.args.iter().any(|arg| count(arg).is_some()) {
            return None;
        }
    }
    // One-letter options come first, and variables last.
    let (options, variables) = own
        .split_once("-- ")
        .map_or((&*own, String::new()), |(a, b)| (a, format!(" -- {b}")));
    line.env.retain(|it| !it.starts_with(NAME));
    line.env
        .push([NAME, format!("{options} {flags}{variables}").as_bytes()].concat());
    Some(line)
}
