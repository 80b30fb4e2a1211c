//! Two runs, kernel by kernel: what changed by more than noise, and what explains it.

mod causes;
mod change;
mod comparison;
mod gate;
mod levels;
mod lines;
mod pairing;

pub use causes::{Shift, roof_shifts};
pub use change::{Change, Outcome};
pub use comparison::{Comparison, Pair, Totals, percent_change, whole_total_ns};
pub use gate::Gate;
pub use levels::{ComparedLevels, Level, Levels};

#[cfg(test)]
mod tests;
pub use lines::LineChange;
