//! Names of the columns that describe a launch. Every other column is a hardware counter under
//! its vendor's name.

/// How long the dispatch ran, in nanoseconds.
pub const DURATION_NS: &str = "duration_ns";
/// Work-items (threads) in the whole launch.
pub const GRID_SIZE: &str = "grid_size";
/// Work-items in one workgroup (thread block).
pub const WORKGROUP_SIZE: &str = "workgroup_size";
/// Bytes of LDS (shared memory) allocated to one workgroup.
pub const LDS_PER_WORKGROUP: &str = "lds_per_workgroup";
/// Bytes of scratch (local memory) allocated to one work-item.
pub const SCRATCH_PER_WORKITEM: &str = "scratch_per_workitem";
/// Vector registers allocated to one work-item.
pub const VECTOR_REGISTERS: &str = "vector_registers";
/// Matrix accumulation registers allocated to one work-item.
pub const ACCUMULATION_REGISTERS: &str = "accumulation_registers";
/// Scalar registers allocated to one wavefront.
pub const SCALAR_REGISTERS: &str = "scalar_registers";

/// Every column above.
pub const LAUNCH: [&str; 8] = [
    DURATION_NS,
    GRID_SIZE,
    WORKGROUP_SIZE,
    LDS_PER_WORKGROUP,
    SCRATCH_PER_WORKITEM,
    VECTOR_REGISTERS,
    ACCUMULATION_REGISTERS,
    SCALAR_REGISTERS,
];

/// How many calls a row stands for, if not one, and empty if they were not counted. Its other values
/// are then their totals.
pub const CALLS: &str = "Calls";

/// How many launches a row is an example of, if not one. Its other values are those of one.
pub const WEIGHT: &str = "launch__weight";
/// 1 for a launch that was part of a graph. A table without any has no such column.
pub const IN_GRAPH: &str = "launch__in_graph";
/// How the columns begin that hold a launch's share of sampled counters.
pub const SAMPLED: &str = "sampled__";
/// What the names of Nsight Compute's own shares of the roofs begin with.
pub const NSIGHT: &str = "nsight__";

/// Whether gable fills a column in by itself, so that no pass can be asked for it.
pub fn is_worked_out(name: &str) -> bool {
    [WEIGHT, IN_GRAPH].contains(&name) || name.starts_with(SAMPLED) || name.starts_with(NSIGHT)
}

/// The process that made the launch: [`crate::LaunchId::pid`].
pub const PID: &str = "PID";
/// The thread that made it.
pub const TID: &str = "TID";
/// Its number in the timeline of that process: [`crate::LaunchId::dispatch`].
pub const LAUNCH_ID: &str = "Launch_ID";
/// The columns that tie a row to the timeline. Only a profile that kept its timeline has them.
pub const ORIGIN: [&str; 3] = [PID, TID, LAUNCH_ID];

/// The amounts that mean the same on every device and add up over launches, by their names in the
/// shared catalogue. They are worked out from the counters, and exported beside them.
pub const QUANTITIES: [&str; 8] = [
    "flops",
    "instructions",
    "dram_bytes",
    "l3_bytes",
    "l2_bytes",
    "l1_bytes",
    "lds_bytes",
    "spill_bytes",
];
