//! The formula language, the metric catalogues, and what is concluded from them.

pub mod analysis;
mod catalogue;
pub mod compare;
mod engine;
mod formula;
pub mod job;
mod launch_quantities;
pub mod roofline;
mod terms;
pub mod timeline;

pub use catalogue::{
    Blocks, Catalogue, CatalogueError, Limiter, PC_SAMPLING_PANEL, Panel, Row, Table,
};
pub use engine::{Aggregate, NormalUnit, Unknown, Value};
pub use formula::{Formula, FormulaError, Source};
pub use launch_quantities::{launch_quantities, with_quantities};
pub use terms::Terms;
