//! What a program does in Kokkos, OpenMP, MPI and the threads library.

use crate::{Recording, StringId, Ticks, record};

/// The setting that says which [`Subject`]s are recorded, as a decimal mask of their bits.
pub const SUBJECTS_SETTING: &str = "subjects";
/// The setting, with any value, under which Kokkos is made to load the runtime.
pub const LOAD_IN_KOKKOS_SETTING: &str = "load-in-kokkos";
/// The setting under which Kokkos's labels are spelled as rocprofiler-systems spells them. Its
/// value is their prefix.
pub const KOKKOS_PREFIX_SETTING: &str = "kokkos-prefix";
/// The setting that holds the length from which Kokkos's labels are left out.
pub const KOKKOS_LENGTH_SETTING: &str = "kokkos-length";
/// The setting that says which of the values of a [`Reading`] are wanted, as a decimal mask.
pub const RESOURCES_SETTING: &str = "resources";

/// The bit in that mask of the first of [`EVENTS`].
pub const FIRST_EVENT_BIT: u32 = 12;
/// The type and the number of each perf event of [`EventCounts`].
pub const EVENTS: [(u32, u32); 10] =
    [(0, 0), (0, 1), (0, 2), (0, 3), (0, 4), (0, 5), (0, 7), (0, 8), (0, 9), (1, 2)];

/// The `depth` of a [`Leave`] that had no region to end.
pub const SURPLUS: u16 = u16::MAX;
/// The `bytes` of a [`Leave`] that has no size.
pub const NO_BYTES: u64 = u64::MAX;

/// The name of the MPI call that stands for many polls.
pub const POLLING_NAME: &str = "MPI polling";

/// The names under which the runtime is installed for Kokkos to load.
pub const LIBRARY_NAMES: [&str; 2] = ["librocprof-sys.so", "librocprof-sys-dl.so"];
/// The variables that name Kokkos's tool: since Kokkos 3.7, and before.
pub const KOKKOS_VARIABLES: [&str; 2] = ["KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"];
/// The first argument with which a runtime that has no launcher starts `rocprof-sys-run`.
pub const COMPANION_FLAG: &str = "--companion-of";

/// What a region is. Each thread has a stack for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Subject {
    /// The whole program, or all of its use of Kokkos.
    Program,
    KokkosFor,
    KokkosReduce,
    KokkosScan,
    KokkosFence,
    KokkosRegion,
    KokkosCopy,
    /// One thread's part in a parallel region.
    OpenMp,
    Mpi,
    Create,
    Join,
    Barrier,
    /// A thread waits for its team inside a parallel region.
    TeamBarrier,
    /// The primary thread waits for its team at the end of one.
    TeamEnd,
    /// The process makes its first OpenMP task, so threads at barriers may be running those.
    FirstTask,
    Mutex,
    ReadWriteLock,
    SpinLock,
    /// A call on a condition variable or a semaphore.
    Condition,
    /// An explicit task of OpenMP, or a stretch of one.
    Task,
    /// The host's side of a target construct.
    Target,
    /// A region of rocprofiler-systems's interface, or a call in Python.
    User,
}

impl Subject {
    /// Every subject, by its number.
    pub const ALL: [Self; 22] = [
        Self::Program,
        Self::KokkosFor,
        Self::KokkosReduce,
        Self::KokkosScan,
        Self::KokkosFence,
        Self::KokkosRegion,
        Self::KokkosCopy,
        Self::OpenMp,
        Self::Mpi,
        Self::Create,
        Self::Join,
        Self::Barrier,
        Self::TeamBarrier,
        Self::TeamEnd,
        Self::FirstTask,
        Self::Mutex,
        Self::ReadWriteLock,
        Self::SpinLock,
        Self::Condition,
        Self::Task,
        Self::Target,
        Self::User,
    ];
    /// Those that Kokkos reports.
    pub const KOKKOS: &[Self] = Self::ALL.split_at(7).0.split_at(1).1;
    /// The calls of the threads library.
    pub const THREADS: &[Self] = &[Self::Create, Self::Join, Self::Barrier];
    /// Those of its calls that may come millions of times a second.
    pub const LOCKS: &[Self] = &[Self::Mutex, Self::ReadWriteLock, Self::SpinLock, Self::Condition];
    /// OpenMP's regions, and what tells how long their threads wait.
    pub const TEAMS: &[Self] = &[Self::OpenMp, Self::TeamBarrier, Self::TeamEnd, Self::FirstTask];

    /// Its bit in [`SUBJECTS_SETTING`].
    pub fn bit(self) -> u32 {
        1 << self as u32
    }

    /// Whether it is a kernel of Kokkos, whose label the GPU kernels inside it take.
    pub fn is_kernel(self) -> bool {
        matches!(self, Self::KokkosFor | Self::KokkosReduce | Self::KokkosScan)
    }
}

/// The value of a setting that is a number; 0 if it is absent.
pub fn number(recording: &Recording, setting: &str) -> u32 {
    recording.setting(setting).and_then(|value| value.parse().ok()).unwrap_or(0)
}

record! {
    /// A region begins on its thread.
    Enter = 104 {
        /// When.
        time: Ticks,
        /// Its name or, for OpenMP's regions and barriers, the path of the file that holds its code. A zero
        /// byte may follow that, and then `;file;function;line;` as Clang gives it.
        name: StringId,
        /// The number of its [`Subject`].
        subject: u8,
        /// How many regions of that subject enclose it, recorded or not.
        depth: u16,
        /// Kokkos's id of the device; for OpenMP, the code's address in its file; and for
        /// [`POLLING_NAME`], how many polls it stands for, if they lay among work.
        detail: u64,
    }

    /// A region ends. It has no [`Enter`] if it began in a pause or before a fork.
    Leave = 105 {
        /// When.
        time: Ticks,
        /// As in its [`Enter`].
        subject: u8,
        /// As in its [`Enter`], or [`SURPLUS`].
        depth: u16,
        /// The size of an MPI call's data, or [`NO_BYTES`].
        bytes: u64,
    }

    /// What had been used by the time of the [`Enter`] or [`Leave`] that follows.
    Reading = 106 {
        /// Nanoseconds of the process's CPU, user and system time and of the thread's CPU time;
        /// the process's peak of resident bytes; and the thread's minor and major faults,
        /// voluntary and forced context switches, and bytes read from and written to storage.
        values: [u64; 11],
    }

    /// What the thread had caused by the time of the [`Enter`] or [`Leave`] that follows.
    EventCounts = 110 {
        /// For each of [`EVENTS`], its count or `u64::MAX`.
        values: [u64; 10],
    }

    /// The other end of the MPI call whose [`Leave`] follows.
    Peer = 109 {
        /// Its rank in the whole job.
        rank: u32,
    }

    /// A fact that Kokkos or the program declares about the run.
    Metadata = 108 {
        /// What it is about.
        key: StringId,
        /// What it says.
        value: StringId,
    }

    /// Kokkos allocates or frees memory.
    KokkosMemory = 107 {
        /// When.
        time: Ticks,
        /// The label of the view.
        label: StringId,
        /// The memory space.
        space: StringId,
        /// How much.
        bytes: u64,
        /// Whether it was freed.
        freed: bool,
    }
}
