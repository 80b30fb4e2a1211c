//! Call stacks and gauges. The launcher writes these, in a stream of its own for each process
//! image, and has already put names to the addresses.

use crate::{StringId, record};

/// An empty file of this name in a recording tells at a glance that it has stacks of Python.
pub const PYTHON_MARK: &str = "has-python";

record! {
    /// Defines the next call stack of this stream. They are numbered from 1.
    StackFrame = 96 {
        /// The stack that called this frame; 0 for none.
        caller: u32,
        /// The function.
        function: StringId,
        /// The path of its program or library; empty if it has none.
        module: StringId,
        /// Its source file; empty if unknown.
        file: StringId,
        /// Its line; 0 if unknown.
        line: u32,
        /// Whether the compiler merged it into its caller.
        inlined: bool,
    }

    /// Does what [`StackFrame`] does, for a Python function.
    PythonFrame = 100 {
        /// The stack that called this frame; 0 for none.
        caller: u32,
        /// The function.
        function: StringId,
        /// Its source file; empty if it has none.
        file: StringId,
        /// The line on which it begins.
        first_line: u32,
        /// Its line; 0 if unknown.
        line: u32,
    }

    /// Where a thread was.
    StackSample = 97 {
        /// The end of the time that it stands for.
        end_ns: u64,
        /// The length of that time.
        period_ns: u32,
        /// The kernel's id of the thread.
        tid: u32,
        /// The number of a [`StackFrame`].
        stack: u32,
        /// Whether the thread was off the processor.
        waiting: bool,
    }

    /// What the process used between two times.
    Usage = 98 {
        /// The first time.
        start_ns: u64,
        /// The second time.
        end_ns: u64,
        /// Processor time between them, over all threads.
        cpu_ns: u64,
        /// Memory in RAM at the second.
        resident_bytes: u64,
        /// Address space at the second.
        virtual_bytes: u64,
    }

    /// What a sensor of the machine showed.
    SensorValue = 99 {
        /// When.
        time_ns: u64,
        /// Which sensor.
        name: StringId,
        /// The unit of its values.
        unit: StringId,
        /// The value, in thousandths of that.
        thousandths: u64,
    }
}
