//! Parsed target files, and what the language asks for as it expands them.

use crate::PlanError;
use crate::external::External;
use crate::gateway::{Db, Key};
use graph_kdl::{Diagnostic, Document, GitValue, Loader, Span};

/// A parsed file, or `None` if there is none.
#[salsa::tracked]
pub(crate) fn document<'db>(
    db: &'db dyn Db,
    path: Key<'db>,
) -> Result<Option<Document>, PlanError> {
    parse(db, path.text(db))
}

/// The same, for a file that is read once, and too large to keep.
pub(crate) fn parse(db: &dyn Db, path: &str) -> Result<Option<Document>, PlanError> {
    let parsed = db.file(path)?.map(|bytes| graph_kdl::parse(path, &bytes));
    Ok(parsed.transpose()?)
}

/// Answers the language's questions through the gateway.
pub(crate) struct Gateway<'db>(pub &'db dyn Db);

impl Loader for Gateway<'_> {
    fn document(&self, path: &str) -> Result<Option<&Document>, Vec<Diagnostic>> {
        match document(self.0, Key::new(self.0, path)) {
            Ok(document) => Ok(document.as_ref()),
            Err(PlanError::Invalid(mistakes)) => Err(mistakes.clone()),
            Err(error) => Err(vec![Diagnostic::new(error.to_string(), &Span::default())]),
        }
    }

    fn env(&self, name: &str) -> Result<Option<String>, String> {
        self.0.external(&External::Env(name.into()))
    }

    fn git(&self, value: GitValue) -> Result<String, String> {
        let value = self.0.external(&External::Git(value))?;
        Ok(value.unwrap_or_default())
    }
}
