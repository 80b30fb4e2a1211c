//! Results as headings, paragraphs and tables, and their layout as text or Markdown.

pub use gable_report::markdown::render as to_markdown;
pub use gable_report::names::{AS_RECORDED, printable};
pub use gable_report::numbers::{counted, duration, percent, significant};
pub use gable_report::rows::{RowFormat, RowWriter, add_table};
pub use gable_report::text::render as to_text;
pub use gable_report::{Block, Cell, ColumnKind, Document, Style};
