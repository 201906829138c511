//! An argument or a property, read as the type that its place calls for.

use crate::context::ValueContext;
use crate::tree::{Literal, LiteralKind};
use crate::{Diagnostic, Span, Spanned, Text, TextPart, braces};
use std::time::Duration;

/// Every method expands variables first, so `cpus="{{n}}"` is a number as much as `cpus=2`.
/// Where one gives `None`, it has reported why.
#[derive(Clone, Copy)]
pub(crate) struct Value<'a> {
    literal: &'a Literal,
    context: ValueContext<'a>,
}

impl<'a> Value<'a> {
    pub(crate) fn new(literal: &'a Literal, context: ValueContext<'a>) -> Self {
        Self { literal, context }
    }

    pub(crate) fn span(&self) -> &'a Span {
        &self.literal.span
    }

    /// Reports a mistake in this value.
    pub(crate) fn refuse<T>(
        &self,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Option<T> {
        self.context
            .report
            .error(Diagnostic::new(message, self.span()).help(help));
        None
    }

    /// With its placeholders. A number reads as it was written, and `#true` as `true`.
    pub(crate) fn text(&self) -> Option<Text> {
        match (&self.literal.kind, self.literal.text.as_str()) {
            (LiteralKind::Keyword, word @ ("#true" | "#false")) => Some(Text {
                span: self.span().clone(),
                ..Text::literal(&word[1..])
            }),
            (LiteralKind::Keyword, word) => self.refuse(
                format!("`{word}` has no meaning here"),
                "give a string, or leave it out",
            ),
            _ => braces::expand(self.literal, self.context),
        }
    }

    /// One text for each word of a list.
    pub(crate) fn words(&self) -> Vec<Text> {
        self.text().map(Text::split).unwrap_or_default()
    }

    /// The text, where a list of several words would make no sense.
    pub(crate) fn word(&self) -> Option<Text> {
        match <[Text; 1]>::try_from(self.text()?.split()) {
            Ok([word]) => Some(word),
            Err(words) => self.refuse(
                format!("this list has {} words", words.len()),
                "give exactly one",
            ),
        }
    }

    pub(crate) fn has_braces(&self) -> bool {
        self.literal.has_braces()
    }

    /// The value, or nothing once the mistake is reported.
    pub(crate) fn ok<T>(&self, result: Result<T, Diagnostic>) -> Option<T> {
        self.context.report.ok(result)
    }

    pub(crate) fn without_placeholders(&self, text: &Text) -> Option<String> {
        text.plain().or_else(|| {
            let message = format!(
                "`{}` is known only when the action runs",
                text.placeholders()[0]
            );
            self.refuse(message, "only variables can be used here")
        })
    }

    /// Without placeholders, and with a space between the words of a list.
    pub(crate) fn string(&self) -> Option<String> {
        let mut text = self.text()?;
        match text.parts.as_mut_slice() {
            [TextPart::Literal(only)] => Some(std::mem::take(only)),
            _ => self.without_placeholders(&text),
        }
    }

    pub(crate) fn spanned(&self) -> Option<Spanned<String>> {
        self.string().map(|value| self.here(value))
    }

    /// The name of an environment variable.
    pub(crate) fn env_name(&self) -> Option<Spanned<String>> {
        let name = self.spanned()?;
        self.ok(crate::name::check_env(&name)).map(|()| name)
    }

    /// One string for each word of a list.
    pub(crate) fn strings(&self) -> Vec<Spanned<String>> {
        let words = self.words();
        words
            .iter()
            .filter_map(|word| Some(self.here(self.without_placeholders(word)?)))
            .collect()
    }

    /// Something made from this value, with its place.
    pub(crate) fn here<T>(&self, value: T) -> Spanned<T> {
        Spanned {
            value,
            span: self.span().clone(),
        }
    }

    /// A whole number that fits in `T`, in any of KDL's spellings.
    pub(crate) fn integer<T: TryFrom<i128>>(&self) -> Option<T> {
        let text = self.string()?;
        match crate::syntax::number(&text).and_then(|number| number.as_integer()) {
            Some(number) => T::try_from(number).ok().or_else(|| {
                let help = if number < 0 {
                    "give a number that is not negative"
                } else {
                    "give a smaller number"
                };
                self.refuse(format!("{text} is out of range"), help)
            }),
            None => self.refuse(
                format!("`{text}` is not a whole number"),
                "write one such as 2",
            ),
        }
    }

    /// Any finite number.
    pub(crate) fn float(&self) -> Option<f64> {
        let text = self.string()?;
        let number = crate::syntax::number(&text);
        let number = number.and_then(|number| {
            number
                .as_float()
                .or(number.as_integer().map(|whole| whole as f64))
        });
        let number = number.filter(|number| number.is_finite());
        number.or_else(|| {
            self.refuse(
                format!("`{text}` is not a number"),
                "write one such as 2 or 0.5",
            )
        })
    }

    pub(crate) fn flag(&self) -> Option<bool> {
        match self.string()?.as_str() {
            "true" | "#true" => Some(true),
            "false" | "#false" => Some(false),
            other => self.refuse(
                format!("`{other}` is neither true nor false"),
                "write #true or #false",
            ),
        }
    }

    pub(crate) fn duration(&self) -> Option<Duration> {
        /// Far longer overflows when it is added to the time of day.
        const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
        let text = self.string()?;
        match humantime::parse_duration(&text) {
            Ok(duration) if duration <= LONGEST => Some(duration),
            Ok(_) => self.refuse(format!("`{text}` is over a year"), "give a shorter time"),
            Err(_) if text.parse::<f64>().is_ok() => self.refuse(
                format!("`{text}` has no unit"),
                format!("for seconds, write \"{text}s\""),
            ),
            Err(_) => self.refuse(
                format!("`{text}` is not a duration"),
                "write one such as \"500ms\", \"90s\" or \"1h 30m\"",
            ),
        }
    }

    /// One of a few words.
    pub(crate) fn choice<T: Clone>(&self, choices: &[(&str, T)]) -> Option<T> {
        let text = self.string()?;
        if let Some((_, value)) = choices.iter().find(|(name, _)| *name == text) {
            return Some(value.clone());
        }
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        let error = Diagnostic::new(
            format!("`{text}` is not one of: {}", names.join(", ")),
            self.span(),
        );
        self.context.report.error(error.suggest(&text, names));
        None
    }
}
