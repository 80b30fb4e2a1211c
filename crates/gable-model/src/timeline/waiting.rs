//! How much of a process's time it spends waiting for other ranks, and which calls wait for threads.

use foldhash::HashMap;

use super::event::{Activity, Api, Call, Event};
use super::process::Process;
use super::strings::StringId;

/// What a call of [`Api::Threads`] tells of waiting for other threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    /// The thread waits at a barrier.
    Inside,
    /// The primary thread of a parallel region waits for its end.
    Closing,
    /// The process has OpenMP tasks, which threads run while they seem to wait.
    HasTasks,
}

impl Barrier {
    /// What the names of such calls hold.
    pub fn words(self) -> &'static str {
        match self {
            Self::Inside => "[omp barrier",
            Self::Closing => "[omp end",
            Self::HasTasks => "[omp tasks]",
        }
    }

    /// Of the call with this name.
    pub fn of(name: &str) -> Option<Self> {
        let all = [Self::Inside, Self::Closing, Self::HasTasks];
        let found = all.into_iter().find(|barrier| name.contains(barrier.words()));
        found.or((name == "pthread_barrier_wait").then_some(Self::Inside))
    }
}

/// What an MPI call means for the time of its rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Begins,
    Ends,
    /// It returns only when other ranks have got far enough, or is a poll for that.
    Waits,
    /// It returns whatever the others do.
    Local,
}

impl Role {
    fn of(name: &str) -> Self {
        let name = name.trim_start_matches("MPI_").trim_end_matches("_c");
        let is_joint_io = ["_all", "_ordered", "_open", "_close", "_sync", "_set_view"]
            .iter()
            .any(|ending| name.ends_with(ending));
        match name {
            "Init" | "Init_thread" => Self::Begins,
            "Finalize" => Self::Ends,
            "Iprobe" | "Improbe" => Self::Waits,
            "Start" | "Startall" | "Bsend" | "Put" | "Get" | "Accumulate" | "Abort" => Self::Local,
            _ if name.starts_with('I') || name.starts_with("File_i") => Self::Local,
            _ if name.starts_with("File_") && !is_joint_io => Self::Local,
            _ => Self::Waits,
        }
    }
}

/// The time of one process between the end of `MPI_Init` and the start of `MPI_Finalize`. Those
/// two mostly measure the launch and the library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MpiTime {
    /// All of it.
    pub duration_ns: u64,
    /// The part in which some thread was in a call that waits for other ranks.
    pub waiting_ns: u64,
}

/// Follows the MPI calls of one process in time order.
#[derive(Default)]
pub struct WaitWatch {
    roles: HashMap<StringId, Role>,
    begin_ns: Option<u64>,
    end_ns: Option<u64>,
    waiting_ns: u64,
    counted_until_ns: u64,
}

impl WaitWatch {
    /// Takes an event of any kind, and gives whether it is a wait for other ranks.
    pub fn add(&mut self, process: &Process, event: &Event) -> bool {
        let Activity::Call(Call { api: Api::Mpi, name, .. }) = event.activity else { return false };
        let role = *self.roles.entry(name).or_insert_with(|| Role::of(&process.strings[name]));
        match role {
            Role::Begins => self.begin_ns = self.begin_ns.or(Some(event.end_ns)),
            Role::Ends => self.end_ns = Some(event.start_ns),
            Role::Waits => {
                let from_ns = event.start_ns.max(self.counted_until_ns);
                self.waiting_ns += event.end_ns.saturating_sub(from_ns);
                self.counted_until_ns = from_ns.max(event.end_ns);
            }
            Role::Local => {}
        }
        role == Role::Waits
    }

    /// Takes the process's first and last time. `None` if it made no MPI call.
    pub fn finish(self, (first_ns, last_ns): (u64, u64)) -> Option<MpiTime> {
        let begin_ns = self.begin_ns.unwrap_or(first_ns);
        let end_ns = self.end_ns.unwrap_or(last_ns);
        let duration_ns = end_ns.saturating_sub(begin_ns);
        let waiting_ns = self.waiting_ns.min(duration_ns);
        (!self.roles.is_empty()).then_some(MpiTime { duration_ns, waiting_ns })
    }
}

#[cfg(test)]
mod tests {
    use super::Role;

    #[test]
    fn a_large_count_call_has_the_role_of_its_plain_form() {
        let roles = ["MPI_Put_c", "MPI_File_write_all_c", "MPI_File_sync"].map(Role::of);
        assert_eq!(roles, [Role::Local, Role::Waits, Role::Waits]);
    }
}
