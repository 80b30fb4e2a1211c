//! Text that formulas are read from, and errors that point into it.

use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// A catalogue file, or one formula of another kind of file.
#[derive(Debug)]
pub struct Source {
    pub(crate) name: String,
    pub(crate) text: String,
}

/// A mistake in a catalogue, with the place where it is.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FormulaError(pub(crate) String);

impl Source {
    /// `name` is what errors call the text, usually its path.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), text: text.into() })
    }

    pub(crate) fn error(&self, span: Range<usize>, message: impl AsRef<str>) -> FormulaError {
        let snippet = Snippet::source(&self.text)
            .path(&self.name)
            .annotation(AnnotationKind::Primary.span(span));
        let report = [Level::ERROR.no_name().primary_title(message.as_ref()).element(snippet)];
        FormulaError(Renderer::plain().render(&report))
    }
}
