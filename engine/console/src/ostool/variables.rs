//! The `${…}` variables of a run file.

pub(super) struct RunFileVariables<'a> {
    /// The run file's own path.
    pub(super) path: &'a str,
    pub(super) temporary: &'a str,
    pub(super) env: &'a mut dyn FnMut(&str) -> String,
}

impl RunFileVariables<'_> {
    /// Any other `${…}` stays, for it belongs to a shell or to U-Boot.
    pub(super) fn replace(&mut self, mut rest: &str) -> String {
        let mut text = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            text += before;
            let (name, tail) = after.split_at(after.find(['}', '$']).unwrap_or(after.len()));
            let known = (tail.strip_prefix('}')).and_then(|tail| Some((self.value(name)?, tail)));
            let (value, tail) = known.unwrap_or(("${".to_owned(), after));
            text += &value;
            rest = tail;
        }
        text + rest
    }

    fn value(&mut self, name: &str) -> Option<String> {
        let folder = self.path.rsplit_once('/').map_or(".", |(folder, _)| folder);
        Some(match name {
            "workspace" | "workspaceFolder" => ".".to_owned(),
            "package" => folder.to_owned(),
            "tmpDir" => self.temporary.to_owned(),
            _ => (self.env)(name.strip_prefix("env:")?),
        })
    }
}
