//! The roofline as one scene, drawn in the terminal, in a page and as a PDF.

mod json;
mod pdf;
mod scene;
mod sheet;
mod terminal;
pub(crate) mod web;

pub use json::to_json;
pub use pdf::{legend_pdf, plot_pdf};
pub use scene::Scene;
pub use terminal::add_plot;
pub use web::page;
