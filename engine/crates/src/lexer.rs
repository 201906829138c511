//! Just enough of Rust's tokens to find paths in sources.

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RustToken<'a> {
    Word(&'a [u8]),
    /// A string literal's value.
    Text(String),
    Mark(u8),
}

/// Passes over comments, white space and character literals.
#[derive(Clone)]
pub(crate) struct RustLexer<'a>(pub(crate) &'a [u8]);

impl<'a> Iterator for RustLexer<'a> {
    type Item = RustToken<'a>;

    fn next(&mut self) -> Option<RustToken<'a>> {
        loop {
            match self.0 {
                [] => return None,
                [b'/', b'/', ..] => self.skip_past(b"\n"),
                [b'/', b'*', ..] => self.skip_block_comment(),
                [b'\'', b'\\', _, rest @ ..] => {
                    self.0 = rest;
                    self.skip_past(b"'");
                }
                [b'\'', _, b'\'', rest @ ..]
                | [b'\'', 0xc0..0xe0, _, b'\'', rest @ ..]
                | [b'\'', 0xe0..0xf0, _, _, b'\'', rest @ ..]
                | [b'\'', 0xf0..0xf8, _, _, _, b'\'', rest @ ..] => self.0 = rest,
                [b'"', rest @ ..] => {
                    self.0 = rest;
                    return Some(self.string());
                }
                [first, ..] if is_word(first) => return Some(self.word_or_raw_string()),
                [first, rest @ ..] => {
                    self.0 = rest;
                    if !first.is_ascii_whitespace() {
                        return Some(RustToken::Mark(*first));
                    }
                }
            }
        }
    }
}

/// How far from a name the quotes of its string are looked for.
const LONGEST_STRING: usize = 256;

/// The string in which a name starts at `start`, split there, if it looks like a path with that name
/// as a part.
pub(crate) fn string_around(source: &[u8], start: usize) -> Option<(&str, &str)> {
    let is_end = |byte: &u8| *byte == b'"' || byte.is_ascii_whitespace();
    let (before, rest) = source.split_at(start);
    let before = &before[start.saturating_sub(LONGEST_STRING)..];
    let open = before.iter().rposition(is_end)?;
    let close = rest.iter().take(LONGEST_STRING).position(is_end)?;
    let prefix = str::from_utf8(before[open..].strip_prefix(b"\"")?).ok()?;
    let inside = str::from_utf8(rest[..=close].strip_suffix(b"\"")?).ok()?;
    let is_path = (prefix.is_empty() || prefix.ends_with('/')) && !prefix.contains("://");
    is_path.then_some((prefix, inside))
}

pub(crate) fn is_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii()
}

impl<'a> RustLexer<'a> {
    /// Moves past the next token if it is `expected`.
    pub(crate) fn eat(&mut self, expected: RustToken) -> bool {
        let mut ahead = self.clone();
        let found = ahead.next() == Some(expected);
        if found {
            *self = ahead;
        }
        found
    }

    /// Reads `= "text"`.
    pub(crate) fn assigned_text(&mut self) -> Option<String> {
        match self.eat(RustToken::Mark(b'=')).then(|| self.next())? {
            Some(RustToken::Text(text)) => Some(text),
            _ => None,
        }
    }

    fn take_until(&mut self, end: &[u8]) -> &'a [u8] {
        let length = memchr::memmem::find(self.0, end).unwrap_or(self.0.len());
        let (taken, rest) = self.0.split_at(length);
        self.0 = rest.get(end.len()..).unwrap_or_default();
        taken
    }

    fn skip_past(&mut self, end: &[u8]) {
        self.take_until(end);
    }

    fn skip_block_comment(&mut self) {
        let mut depth = 0;
        loop {
            (self.0, depth) = match self.0 {
                [b'/', b'*', rest @ ..] => (rest, depth + 1),
                [b'*', b'/', rest @ ..] => (rest, depth - 1),
                [_, rest @ ..] => (rest, depth),
                [] => (self.0, 0),
            };
            if depth == 0 {
                return;
            }
        }
    }

    fn string(&mut self) -> RustToken<'a> {
        let mut value = Vec::new();
        loop {
            self.0 = match self.0 {
                [b'\\', b'\n' | b'\r', rest @ ..] => rest.trim_ascii_start(),
                [b'\\', b'u', b'{', rest @ ..] => {
                    self.0 = rest;
                    let digits = String::from_utf8_lossy(self.take_until(b"}"));
                    let code = u32::from_str_radix(&digits, 16).ok();
                    value.extend(String::from_iter(code.and_then(char::from_u32)).bytes());
                    self.0
                }
                [b'"', rest @ ..] | rest @ [] => {
                    self.0 = rest;
                    return RustToken::Text(String::from_utf8_lossy(&value).into_owned());
                }
                [b'\\', byte, rest @ ..] | [byte, rest @ ..] => {
                    value.push(*byte);
                    rest
                }
            };
        }
    }

    fn word_or_raw_string(&mut self) -> RustToken<'a> {
        let length = self.0.iter().take_while(|byte| is_word(byte)).count();
        let word;
        (word, self.0) = self.0.split_at(length);
        let hashes = self.0.iter().take_while(|&&byte| byte == b'#').count();
        match (word, self.0.get(hashes)) {
            (b"r" | b"br" | b"cr", Some(b'"')) => {
                let end = [b"\"", &self.0[..hashes]].concat();
                self.0 = &self.0[hashes + 1..];
                RustToken::Text(String::from_utf8_lossy(self.take_until(&end)).into_owned())
            }
            (b"r", Some(first)) if hashes == 1 && is_word(first) => {
                self.0 = &self.0[1..];
                self.word_or_raw_string()
            }
            _ => RustToken::Word(word),
        }
    }
}
