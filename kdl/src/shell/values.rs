//! How a value is quoted in each place of a script.

use std::fmt::Write;

/// The shell variables that hold the values which cannot stand in the script itself.
#[derive(Default)]
pub(super) struct ShellVariables {
    assignments: String,
    count: usize,
}

/// Whether no character of it means anything to a shell inside quotes of either kind.
pub(super) fn is_all_inert(value: &str) -> bool {
    value.chars().all(is_inert)
}

pub(crate) fn is_inert(c: char) -> bool {
    c.is_alphanumeric() || "_-+./:,=@%".contains(c)
}

impl ShellVariables {
    /// What goes before the script, on its first line.
    pub(super) fn assignments(self) -> String {
        self.assignments
    }

    /// `${name}`, of a new variable that holds the value.
    pub(super) fn variable(&mut self, value: &str) -> String {
        self.count += 1;
        let quoted = value.replace('\'', r"'\''");
        let _ = write!(self.assignments, "_graph{}='{quoted}'; ", self.count);
        format!("${{_graph{}}}", self.count)
    }

    /// For a place outside quotes.
    pub(super) fn quoted(&mut self, value: &str) -> String {
        if is_all_inert(value) {
            format!("'{value}'")
        } else {
            format!("\"{}\"", self.variable(value))
        }
    }

    /// For the start of a word. A plain path is no keyword, assignment or number, and reads
    /// better bare.
    pub(super) fn word(&mut self, value: &str) -> String {
        let is_path = value.contains('/') && !value.contains(['=', ',']) && is_all_inert(value);
        if is_path {
            value.into()
        } else {
            self.quoted(value)
        }
    }
}

/// For `$(( ))`, where bash would evaluate even a variable's content: a number, or a failure.
pub(super) fn number(value: &str) -> String {
    let digits = value.strip_prefix('-').unwrap_or(value);
    let (digits, radix) = digits
        .strip_prefix("0x")
        .map_or((digits, 10), |digits| (digits, 16));
    if digits.is_empty() || !digits.chars().all(|c| c.is_digit(radix)) {
        "${_graph?a value in arithmetic is not a whole number}".into()
    } else if value.starts_with('-') {
        format!("({value})")
    } else {
        value.into()
    }
}
