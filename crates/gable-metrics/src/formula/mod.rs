//! The syntax of formulas: text in, a tree with positions out. `docs/formulas.md` is the reference.

mod lexer;
mod parser;
mod source;
#[cfg(test)]
mod tests;
mod tree;

pub(crate) use lexer::Token;
pub(crate) use parser::Parser;
pub use source::{FormulaError, Source};
pub use tree::Formula;
pub(crate) use tree::{Expr, Operator, Statistic, Term};
