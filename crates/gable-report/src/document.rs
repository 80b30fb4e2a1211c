//! What a report says, apart from how it is laid out.

use std::sync::Arc;

use gable_metrics::Value;
use gable_metrics::timeline::Source;

/// A report.
#[derive(Clone, Debug, Default)]
pub struct Document {
    /// Its parts, from the top.
    pub blocks: Vec<Block>,
}

/// One part of a [`Document`].
#[derive(Clone, Debug)]
pub enum Block {
    /// A title; level 1 is the highest.
    Heading {
        /// 1 or 2.
        level: u8,
        /// The title.
        text: String,
    },
    /// Text that is wrapped to fit.
    Paragraph(Vec<Span>),
    /// Short texts, each wrapped beside its label.
    Fields(Vec<(Span, String)>),
    /// Lines of a drawing, kept as they are.
    Drawing(Vec<Vec<Span>>),
    /// Rows and columns.
    Table(Table),
}

/// How much attention some text asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    /// The usual.
    #[default]
    Plain,
    /// More than usual.
    Strong,
    /// Less than usual.
    Faint,
    /// A conclusion or a key.
    Accent,
    /// A change for the better.
    Good,
    /// Something to doubt or look into.
    Warning,
    /// A change for the worse.
    Bad,
}

/// Text in one style.
#[derive(Clone, Debug, Default)]
pub struct Span {
    /// The text.
    pub text: String,
    /// Its style.
    pub style: Style,
}

impl Style {
    /// Text in this style.
    pub fn span(self, text: impl Into<String>) -> Span {
        Span { text: text.into(), style: self }
    }
}

/// Rows and columns. A row is known by its first cell.
#[derive(Clone, Debug, Default)]
pub struct Table {
    /// The headings.
    pub columns: Vec<Column>,
    /// One cell for each column.
    pub rows: Vec<Vec<Cell>>,
}

/// The heading of a column, and what it holds.
#[derive(Clone, Debug)]
pub struct Column {
    /// The heading.
    pub title: String,
    /// What it holds.
    pub kind: ColumnKind,
}

/// What a column holds, which decides how it is aligned and made to fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnKind {
    /// Words, which may wrap.
    Text,
    /// Numbers, aligned to the right and never cut.
    Number,
    /// Names of kernels or functions, which may be shortened but stay distinct.
    Name,
}

impl ColumnKind {
    /// A column of this kind.
    pub fn titled(self, title: impl Into<String>) -> Column {
        Column { title: title.into(), kind: self }
    }
}

/// One cell of a [`Table`].
#[derive(Clone, Debug, Default)]
pub struct Cell {
    /// What it shows.
    pub text: String,
    /// Its style.
    pub style: Style,
    /// The number behind the text, to sort by.
    pub number: Option<f64>,
    /// Why it is unknown or in doubt.
    pub note: Option<String>,
    /// What it leads to on a page. A name needs none, as the page looks it up.
    pub link: Option<Link>,
}

/// What a cell leads to, where a page has it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Link {
    /// A line of Python.
    Line(Source),
    /// An operator with one set of arguments.
    Operator(OperatorKey),
    /// The rows of a process on the timeline, by its place in the summary.
    Process(usize),
    /// The same, by its rank.
    Rank(u32),
    /// The kernel, the operator, the events or the function of this name.
    Named(String),
    /// A view of the page, as [`address`](crate::html::address) writes it.
    Address(String),
}

/// What tells the calls of operators apart on a page.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OperatorKey {
    /// Such as `aten::mm`.
    pub name: Arc<str>,
    /// The sizes of each argument, as a JSON array.
    pub dims: Option<Arc<str>>,
    /// The type of each argument's elements, between commas.
    pub types: Option<Arc<str>>,
}

/// A table whose rows are the nodes of a tree, depth first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tree {
    pub table: Table,
    /// One for each row.
    pub nodes: Vec<TreeNode>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TreeNode {
    pub depth: usize,
    /// How far its name is set in, in characters.
    pub indent: usize,
    /// Whether its children show at first.
    pub is_open: bool,
}

impl Cell {
    /// What stands for an unknown value.
    pub const UNKNOWN: &str = "n/a";

    /// Plain text.
    pub fn text(text: impl ToString) -> Self {
        Self { text: text.to_string(), ..Self::default() }
    }

    /// A number and the way it is written.
    pub fn number(number: f64, text: impl Into<String>) -> Self {
        Self { text: text.into(), number: Some(number), ..Self::default() }
    }

    /// A number written by `format`, or a mark with the reason why there is none.
    pub fn value(value: &Value, format: impl FnOnce(f64) -> String) -> Self {
        match value {
            Ok(number) => Self::number(*number, format(*number)),
            Err(reason) => Self {
                text: Self::UNKNOWN.to_owned(),
                style: Style::Faint,
                note: Some(format!("{}: {reason}", Self::UNKNOWN)),
                ..Self::default()
            },
        }
    }

    /// The same cell in another style.
    pub fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }

    /// The same cell, leading to something.
    pub fn linked(self, link: impl Into<Option<Link>>) -> Self {
        Self { link: link.into(), ..self }
    }

    /// The same cell, flagged if there is a doubt about it.
    pub fn doubted(self, doubt: Option<impl std::fmt::Display>) -> Self {
        match doubt {
            Some(doubt) => Self {
                text: format!("!{}", self.text),
                style: Style::Warning,
                note: Some(format!("!: {doubt}")),
                ..self
            },
            None => self,
        }
    }
}

impl Document {
    /// Adds a heading.
    pub fn heading(&mut self, level: u8, text: impl Into<String>) {
        self.blocks.push(Block::Heading { level, text: text.into() });
    }

    /// Adds a paragraph in one style.
    pub fn paragraph(&mut self, style: Style, text: impl Into<String>) {
        self.blocks.push(Block::Paragraph(vec![style.span(text)]));
    }

    /// Adds a table.
    pub fn table(
        &mut self,
        columns: impl Into<Vec<Column>>,
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) {
        self.blocks.push(Block::Table(Table {
            columns: columns.into(),
            rows: rows.into_iter().collect(),
        }));
    }
}
