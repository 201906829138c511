//! The keys that `send key=` can press.

const NAMED: [(&str, &str); 14] = [
    ("enter", "\r"),
    ("tab", "\t"),
    ("space", " "),
    ("escape", "\x1b"),
    ("esc", "\x1b"),
    ("backspace", "\x7f"),
    ("delete", "\x1b[3~"),
    ("up", "\x1b[A"),
    ("down", "\x1b[B"),
    ("right", "\x1b[C"),
    ("left", "\x1b[D"),
    ("home", "\x1b[H"),
    ("end", "\x1b[F"),
    ("ctrl-space", "\0"),
];

/// What a terminal sends for a named key, for `ctrl-X`, or for one character.
pub fn key_bytes(key: &str) -> Option<Vec<u8>> {
    if key.chars().count() == 1 {
        return Some(key.into());
    }
    let key = key.to_ascii_lowercase();
    match key.strip_prefix("ctrl-").map(str::as_bytes) {
        Some(&[letter @ (b'a'..=b'z' | b'['..=b'_')]) => Some(vec![letter & 0x1f]),
        _ => NAMED
            .iter()
            .find(|(name, _)| *name == key)
            .map(|(_, sent)| sent.as_bytes().to_vec()),
    }
}

pub(super) fn help() -> String {
    format!(
        "give one character, `ctrl-` and a letter, or one of: {}",
        NAMED.map(|(name, _)| name).join(", ")
    )
}
