//! Copying one function, with other code woven in.

mod blocks;
mod dispatch;
mod relocated;
mod relocator;
mod snippet;
mod tables;

pub use blocks::relocate;
pub use relocated::Relocated;
pub(crate) use relocated::{ALIGNMENT, TRAP};
pub use relocator::Site;
pub use snippet::Snippet;
