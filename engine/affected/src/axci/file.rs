//! Reads a rules file, and finds its mistakes.

use super::{AxciRule, AxciRules};
use graph_kdl::{Diagnostic, Span};
use rustc_hash::FxHashSet;
use std::fs::File;
use std::io::{self, Read};

const LARGEST_FILE: usize = 16 << 20;

const RULE_KEYS: [&str; 6] = [
    "id",
    "patterns",
    "path_patterns",
    "crates",
    "direct_only",
    "targets",
];
const NON_CODE_KEYS: [&str; 3] = ["dirs", "exts", "files"];
const KEYS: [&str; 8] = [
    "non_code",
    "run_all_patterns",
    "run_all_exclude_patterns",
    "run_all_crates",
    "selection_rules",
    "crate_rules",
    "crate_path_rules",
    "target_order",
];

impl AxciRules {
    /// Reads a file, or a pipe.
    pub fn read(file: &str) -> Result<Self, Diagnostic> {
        let unreadable = |why: &dyn std::fmt::Display| {
            Diagnostic::new(format!("cannot read `{file}`: {why}"), &Span::default())
        };
        let text = File::open(file)
            .and_then(|file| io::read_to_string(file.take(LARGEST_FILE as u64 + 1)))
            .map_err(|error| match error.kind() {
                io::ErrorKind::InvalidData => unreadable(&error).help("save it as UTF-8"),
                _ => unreadable(&error),
            })?;
        if text.len() > LARGEST_FILE {
            return Err(unreadable(&format!(
                "it is over {} MiB",
                LARGEST_FILE >> 20
            )));
        }
        RulesFile { file, text: &text }.rules()
    }

    fn all(&self) -> impl Iterator<Item = &AxciRule> {
        let lists = [
            &self.selection_rules,
            &self.crate_rules,
            &self.crate_path_rules,
        ];
        lists.into_iter().flatten()
    }
}

struct RulesFile<'a> {
    file: &'a str,
    text: &'a str,
}

impl RulesFile<'_> {
    fn rules(&self) -> Result<AxciRules, Diagnostic> {
        let json = self.text.trim_start_matches('\u{feff}');
        let rules = serde_json::from_str(json).map_err(|error| {
            let lines_before = json
                .split_inclusive('\n')
                .take(error.line().saturating_sub(1));
            let start = self.text.len() - json.len()
                + lines_before.map(str::len).sum::<usize>()
                + error.column().saturating_sub(1);
            let message = format!("`{}` is not a rules file: {error}", self.file);
            let git_path = self.span(self.text.floor_char_boundary(start), 0);
            let cure =
                "write plain JSON, with no trailing comma; a comment is a key that begins with `_`";
            Diagnostic {
                help: error.is_syntax().then(|| cure.into()),
                ..Diagnostic::new(message, &git_path)
            }
        })?;
        self.check_keys(&rules)?;
        self.check_targets(&rules)?;
        Ok(rules)
    }

    /// Other tools may keep keys of their own here, but a misspelt one would lose its rules.
    fn check_keys(&self, rules: &AxciRules) -> Result<(), Diagnostic> {
        let tables = [
            (&rules.others, &KEYS[..]),
            (&rules.non_code.others, &NON_CODE_KEYS),
        ];
        let of_rules = rules.all().map(|rule| (&rule.others, &RULE_KEYS[..]));
        for (others, known) in tables.into_iter().chain(of_rules) {
            for key in others.keys().filter(|key| !key.starts_with('_')) {
                let message = format!("rules have no key `{key}`");
                let mistake = Diagnostic::new(message, &Span::default()).suggest(key, known);
                if mistake.help.is_some() {
                    let span = self.place_of(key);
                    return Err(Diagnostic { span, ..mistake });
                }
            }
        }
        Ok(())
    }

    fn check_targets(&self, rules: &AxciRules) -> Result<(), Diagnostic> {
        if rules.target_order.is_empty() {
            let message = format!("`{}` lists no targets", self.file);
            let mistake = Diagnostic::new(message, &self.place_of("target_order"));
            return Err(mistake.help("list them all in `target_order`"));
        }
        let known = FxHashSet::from_iter(&rules.target_order);
        let mut named = rules.all().flat_map(|rule| &rule.targets);
        named
            .find(|target| !known.contains(target))
            .map_or(Ok(()), |target| {
                Err(Diagnostic::new(
                    format!("there is no target `{target}`"),
                    &self.place_of(target),
                )
                .help("add it to `target_order`")
                .suggest(target, &rules.target_order))
            })
    }

    /// Where a string first stands.
    fn place_of(&self, string: &str) -> Span {
        let quoted = format!("\"{string}\"");
        let start = self.text.find(&quoted);
        start.map_or_else(|| self.span(0, 0), |start| self.span(start, quoted.len()))
    }

    fn span(&self, start: usize, len: usize) -> Span {
        let file = Some(self.file.into());
        Span { file, start, len }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"{"_why": "内核", "non_code": {"dirs": ["doc/"], "exts": [".md"]},
        "selection_rules": [{"id": "é", "patterns": ["*arm*"], "targets": ["a"]}],
        "crate_rules": [{"crates": ["x"], "targets": ["b"], "direct_only": true}],
        "target_order": ["a", "b"]}"#;

    fn rules(text: &str) -> Result<AxciRules, Diagnostic> {
        RulesFile {
            file: "rules.json",
            text,
        }
        .rules()
    }

    #[test]
    fn a_damaged_file_gives_rules_or_a_mistake_within_it() {
        let strays = [
            "\u{feff}", "\r\n", "\\", "\\ud800", "null", "1e999", "s", "内", "[", "{",
        ];
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..3000 {
            let mut pieces = Vec::from_iter(SAMPLE.split_inclusive(['"', ',', ' ', '_']));
            for _ in 0..random.usize(1..4) {
                let (from, to) = (random.usize(..pieces.len()), random.usize(..pieces.len()));
                match random.u8(..3) {
                    0 => pieces.insert(to, strays[from % strays.len()]),
                    1 => pieces.swap(from, to),
                    _ => drop(pieces.remove(from)),
                }
            }
            let text = pieces.concat();
            match rules(&text) {
                Ok(_) => accepted += 1,
                Err(Diagnostic { span, .. }) => {
                    assert!(
                        text.get(span.start..span.start + span.len).is_some(),
                        "{text}"
                    );
                }
            }
        }
        assert!((100..2900).contains(&accepted), "{accepted}");
    }

    #[test]
    fn depth_and_size_are_limited() {
        let deep = rules(&format!("{{\"_\": {}", "[".repeat(1_000_000)));
        assert!(deep.err().unwrap().message.contains("recursion limit"));
        let endless = AxciRules::read("/dev/zero");
        assert!(endless.err().unwrap().message.contains("over 16 MiB"));
    }
}
