//! Reading `MAKEFLAGS`: one-letter options as a first word, other options, `--`, and variables.

use std::env;

/// Whether a make above was told to run nothing, by `-n`, `-q` or `-t`.
///
/// It still starts a recipe that begins with `+`, and counts on that to do nothing either.
pub fn make_only_pretends() -> bool {
    env::var("MAKEFLAGS").is_ok_and(|flags| pretends(&flags))
}

fn pretends(flags: &str) -> bool {
    let letters = flags.split(' ').next().unwrap_or_default();
    letters.bytes().all(|byte| byte.is_ascii_alphabetic()) && letters.contains(['n', 'q', 't'])
}

/// `READ,WRITE` or `fifo:PATH`. The last one counts.
pub fn jobserver_address(flags: &str) -> Option<String> {
    options(flags).iter().rev().find_map(|option| {
        let address = option.strip_prefix("--jobserver-auth=");
        Some(
            address
                .or(option.strip_prefix("--jobserver-fds="))?
                .to_owned(),
        )
    })
}

/// The `N` of `-jN`.
pub(crate) fn stated_jobs(flags: &str) -> Option<usize> {
    let options = options(flags);
    let mut last_first = options.iter().rev();
    last_first.find_map(|option| option.strip_prefix("-j")?.parse().ok())
}

/// The words before the variables. A backslash keeps the next character in a word.
fn options(flags: &str) -> Vec<String> {
    let (mut words, mut word, mut characters) = (Vec::new(), String::new(), flags.chars());
    while let Some(character) = characters.next() {
        match character {
            ' ' | '\t' => words.push(std::mem::take(&mut word)),
            '\\' => word.extend(characters.next()),
            _ => word.push(character),
        }
    }
    let words = words.into_iter().chain([word]);
    words.take_while(|word| word != "--").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_letters_of_the_first_word_make_a_dry_run() {
        for flags in ["n", "kn -j2", "q", "st -- A=b"] {
            assert!(pretends(flags), "{flags}");
        }
        for flags in ["", "ks", " --no-print-directory", "CC=tcc", " -- n=1"] {
            assert!(!pretends(flags), "{flags}");
        }
    }

    #[test]
    fn any_path_comes_back_as_make_escaped_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let pieces = (0..8).filter_map(|_| random.choice([" ", "\t", "\\", "--", "-j7", "字"]));
            let path: String = pieces.collect();
            let escaped = ["\\", " ", "\t"].iter().fold(path.clone(), |text, it| {
                text.replace(it, &format!("\\{it}"))
            });
            let flags = format!(
                "k -j2 --jobserver-auth=3,4\t--jobserver-auth=fifo:{escaped} -- -j9 --jobserver-auth=5,6"
            );
            assert_eq!(jobserver_address(&flags), Some(format!("fifo:{path}")));
            assert_eq!(stated_jobs(&flags), Some(2));
        }
    }
}
