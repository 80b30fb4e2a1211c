//! Results as documents, and documents as text.
//!
//! A view turns results into a [`Document`]; a renderer lays that out. Users' text is made harmless
//! by the renderer, so no view has to remember to.

pub mod analysis;
mod cells;
pub mod compare;
mod csv_writer;
mod document;
pub mod html;
pub mod job;
pub mod markdown;
pub mod memory_chart;
pub mod names;
pub mod numbers;
pub mod page;
pub mod roofline;
pub mod rows;
pub mod text;
pub mod trace;

pub use document::{
    Block, Cell, Column, ColumnKind, Document, Link, OperatorKey, Span, Style, Table,
};
