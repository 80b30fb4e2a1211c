//! What a program does in PyTorch.

use crate::{StringId, Ticks, record};

/// The setting, with any value, under which PyTorch's operators are recorded.
pub const OPERATORS_SETTING: &str = "operators";
/// The name of the range that stands for a collection of Python's garbage.
pub const GARBAGE_COLLECTION: &str = "[garbage collection]";
/// The name of the operator that stands for a launch outside any other, as that of a Triton kernel.
pub const DIRECT_LAUNCH: &str = "[launch from Python]";
/// The same for a launch by code that `torch.compile` has made.
pub const COMPILED_LAUNCH: &str = "[compiled kernel]";

record! {
    /// An operator, or a range of `record_function`, begins. A text that is not known is empty.
    OperatorBegin = 112 {
        /// When.
        time: Ticks,
        /// What tells it from the others that are open on its thread.
        id: u32,
        /// Its name.
        name: StringId,
        /// Whether it is a range.
        is_range: bool,
        /// Whether it is of a backward pass. Its module and line are then those of the forward one.
        is_backward: bool,
        /// The sizes of each argument, as a JSON array.
        dims: StringId,
        /// The type of each argument's elements, between commas.
        types: StringId,
        /// The path of the `nn.Module` that called it.
        module: StringId,
        /// The file of the Python that called it.
        file: StringId,
        /// The function there.
        function: StringId,
        /// The line.
        line: u32,
    }

    /// What the shapes of the inputs do not tell, for the operator whose beginning follows.
    OperatorSizes = 114 {
        /// A JSON object of numbers.
        sizes: StringId,
    }

    /// It ends.
    OperatorEnd = 113 {
        /// When.
        time: Ticks,
        /// As in its beginning.
        id: u32,
    }
}
