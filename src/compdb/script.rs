//! The commands of a shell script that can be known without running it.

/// The words of each command up to the first `cd`, less the commands that need the shell to expand
/// a variable, a wildcard or another command.
pub(super) fn simple_commands(script: &str) -> Vec<Vec<String>> {
    let script = script.replace("\\\n", "");
    let mut variables: Vec<(String, String)> = Vec::new();
    let mut commands = Vec::new();
    for words in script.lines().filter_map(shlex::split).flat_map(separated) {
        match &words[..] {
            [first, ..] if first.trim_start_matches('(') == "cd" => break,
            // These are `graph`'s own, for values with special characters, and always quoted.
            [only] if only.starts_with("_graph") => {
                let assignment = only.split_once('=');
                variables.extend(assignment.map(|(name, to)| (format!("${{{name}}}"), to.into())));
            }
            _ => commands.extend(expanded(&words, &variables)),
        }
    }
    commands
}

/// Splits a line at `;`, `&&`, `||` and `|`, and drops redirections.
fn separated(line: Vec<String>) -> Vec<Vec<String>> {
    let (mut commands, mut words, mut is_redirected) = (Vec::new(), Vec::new(), false);
    for word in line {
        let is_operator = ["&&", "||", "|", ";", "&"].contains(&&*word);
        let is_last = is_operator || word.ends_with(';');
        is_redirected |= word.trim_start_matches(['1', '2']).starts_with(['<', '>']);
        if !is_operator && !is_redirected {
            words.push(word.strip_suffix(';').unwrap_or(&word).to_owned());
        }
        if is_last {
            commands.push(std::mem::take(&mut words));
            is_redirected = false;
        }
    }
    commands.push(words);
    commands
}

fn expanded(words: &[String], variables: &[(String, String)]) -> Option<Vec<String>> {
    let expand = |word: &String| {
        let (mut text, mut rest) = (String::new(), word.as_str());
        while let Some(at) = rest.find(['$', '`', '*']) {
            let (name, value) = variables.iter().find(|it| rest[at..].starts_with(&it.0))?;
            text += &[&rest[..at], value].concat();
            rest = &rest[at + name.len()..];
        }
        Some(text + rest)
    };
    words.iter().map(expand).collect()
}
