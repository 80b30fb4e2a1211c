//! Why a sampled warp or wave was not running, in one vocabulary for both vendors.

/// What a warp waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StallKind {
    /// Nothing: it ran an instruction.
    Running,
    /// Data from global, local or texture memory.
    GlobalMemory,
    /// Data from shared memory.
    SharedMemory,
    /// The result of a special function, a conversion or a special register.
    SpecialUnit,
    /// Room in the queue to global memory.
    GlobalQueue,
    /// Room in the queue that the accesses to L1 and to shared memory have in common.
    SharedQueue,
    /// Its stores, before it ends or passes a fence.
    Stores,
    /// The other warps of its block.
    Barrier,
    /// The result of an ordinary instruction.
    Arithmetic,
    /// A unit that other warps keep busy.
    BusyUnit,
    /// The scheduler, which chose another.
    Turn,
    /// Its next instructions.
    Fetch,
    /// The target of a branch.
    Branch,
    /// A constant.
    Constant,
    /// The matrix units.
    Matrix,
    /// The end of a sleep.
    Sleep,
    /// Anything else.
    Other,
}

/// The vendors' terms. AMD's `WAITCNT` is followed by the counter that the instruction waits on, and
/// `s_waitcnt` and `s_barrier` are all that a sample by host trap tells.
const TERMS: [(StallKind, &[&str]); 16] = [
    (StallKind::Running, &["selected", ISSUED]),
    (StallKind::GlobalMemory, &["long_scoreboard", "WAITCNT vmcnt", "s_waitcnt vmcnt"]),
    (StallKind::SharedMemory, &["short_scoreboard", "WAITCNT lgkmcnt", "s_waitcnt lgkmcnt"]),
    (StallKind::SpecialUnit, &[NOT_SHARED_MEMORY]),
    (StallKind::GlobalQueue, &["lg_throttle", "tex_throttle"]),
    (StallKind::SharedQueue, &["mio_throttle"]),
    (StallKind::Stores, &["drain", "membar", "WAITCNT vscnt", "s_waitcnt vscnt"]),
    (StallKind::Barrier, &["barrier", "BARRIER_WAIT", "s_barrier"]),
    (StallKind::Arithmetic, &["wait", "ALU_DEPENDENCY"]),
    (StallKind::BusyUnit, &["math_pipe_throttle", "dispatch_stall", "ARBITER_WIN_EX_STALL"]),
    (StallKind::Turn, &["not_selected", "ARBITER_NOT_WIN"]),
    (StallKind::Fetch, &["no_instructions", "no_instruction", "NO_INSTRUCTION_AVAILABLE"]),
    (StallKind::Branch, &["branch_resolving"]),
    (StallKind::Constant, &["imc_miss"]),
    (StallKind::Matrix, &["warpgroup_arrive", "gmma"]),
    (StallKind::Sleep, &["sleeping", "SLEEP_WAIT"]),
];

/// The term for a wave of an AMD GPU that ran an instruction.
pub const ISSUED: &str = "issued";
/// NVIDIA's one term for two waits, where the instruction that is waited for shows which it is.
pub const NOT_SHARED_MEMORY: &str = "short_scoreboard special";

impl StallKind {
    /// The kind of a vendor's term.
    pub fn of(term: &str) -> Self {
        // Blackwell names the pipe too.
        let term = term.split("_pipe_l1tex").next().unwrap_or(term).trim_end_matches("_pipe_mio");
        let known = TERMS.iter().find(|(_, terms)| terms.contains(&term));
        known.map_or(Self::Other, |(kind, _)| *kind)
    }

    /// In plain words, which can follow "waits for".
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "nothing",
            Self::GlobalMemory => "global memory",
            Self::SharedMemory => "shared memory",
            Self::SpecialUnit => "a special unit",
            Self::GlobalQueue => "the queue to global memory",
            Self::SharedQueue => "the queue to L1 and shared memory",
            Self::Stores => "stores to finish",
            Self::Barrier => "a barrier",
            Self::Arithmetic => "an earlier result",
            Self::BusyUnit => "a busy unit",
            Self::Turn => "the scheduler",
            Self::Fetch => "instructions to arrive",
            Self::Branch => "a branch",
            Self::Constant => "a constant",
            Self::Matrix => "the matrix units",
            Self::Sleep => "a sleep to end",
            Self::Other => "something else",
        }
    }
}
