//! The control-flow graph of one function.

mod blocks;
mod decode;
mod liveness;
mod loops;
mod tables;

pub use blocks::{Block, BlockId, Ending, Graph};
pub use liveness::{Live, Liveness};
pub use loops::Loops;
