//! What a trace comes to.

use std::collections::BTreeMap;

use gable_model::Warning;
use gable_model::timeline::{Direction, Identity, MpiTime, Sampled, Statistics};

use super::communication::CollectiveKind;
use super::devices::DeviceSummary;
use super::graphs::GraphSummary;
use super::lateness::Lateness;
use super::messages::Messages;
use super::named::{Named, Transfers};
use super::operators::Operators;
use super::python::{Fetching, PythonThread};
use super::region_tree::{Attribution, RegionPath};
use super::steps::{Loss, Steps};
use super::threads::ThreadSummary;
use crate::job::{Job, Straggler};

/// A trace in brief. Lists of names are summed over threads and processes, longest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// The processes.
    pub processes: Vec<ProcessSummary>,
    /// How they differ, if they are the ranks of a job.
    pub job: Option<Job>,
    /// The kernels.
    pub kernels: Vec<Named>,
    /// The copies and fills.
    pub transfers: BTreeMap<Direction, Transfers>,
    /// The kernels that communicate, by what they do.
    pub collectives: BTreeMap<CollectiveKind, Statistics>,
    /// The calls of MPI that move data, in the order of the ranks.
    pub messages: Vec<Messages>,
    /// The calls into libraries.
    pub calls: Vec<Named>,
    /// The marks and regions.
    pub regions: Vec<Named>,
    /// The same by call path, with the calls of MPI and of the threads library, depth first.
    pub region_tree: Vec<RegionPath>,
    /// How far the kernels of that tree can be trusted.
    pub attribution: Attribution,
    /// The size of the data of the calls that have one, by their name.
    pub call_bytes: BTreeMap<String, u64>,
    /// A framework's operators.
    pub operators: Operators,
    /// Where data loaders spent the time that they took to make batches.
    pub fetching: Fetching,
    /// The sampled call stacks.
    pub sampled: Sampled,
    /// How many allocations and frees there were.
    pub allocations: u64,
    /// How many graphs were launched.
    pub graph_launches: u64,
    /// How many records the recorder dropped.
    pub lost_records: u64,
    /// The worst case of each problem found, costliest first.
    pub findings: Vec<Finding>,
    /// What the sources warned of, each thing once.
    pub warnings: Vec<Warning>,
}

impl Summary {
    /// The start of the first event of any process. Times that people read count from it.
    pub fn origin_ns(&self) -> u64 {
        let active = self.processes.iter().filter(|process| process.events > 0);
        active.map(|process| process.start_ns).min().unwrap_or(0)
    }
}

/// One process of a trace.
#[derive(Clone, Debug, PartialEq)]
pub struct ProcessSummary {
    /// Which it is.
    pub identity: Identity,
    /// The start of its first event.
    pub start_ns: u64,
    /// From then to the end of its last.
    pub duration_ns: u64,
    /// How many events it has.
    pub events: u64,
    /// The time of all its kernels, if it has any.
    pub kernel_ns: Option<u64>,
    /// Its time as a rank, if it made MPI calls.
    pub mpi: Option<MpiTime>,
    /// Those of its threads that waited in MPI or at barriers.
    pub threads: Vec<ThreadSummary>,
    /// Those that were sampled while they ran Python.
    pub python_threads: Vec<PythonThread>,
    /// Its steps, if any were found.
    pub steps: Option<Box<Steps>>,
    /// What went wrong with it.
    pub failure: Option<String>,
    /// The GPUs that it gave work to.
    pub devices: Vec<DeviceSummary>,
    /// Its executable graphs.
    pub graphs: Vec<GraphSummary>,
}

/// A way in which a program loses time.
#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    /// A device had nothing to do for a millisecond or more at a time.
    LongGaps {
        /// Its place among the devices of the process.
        device: usize,
    },
    /// A device ran short work and waited for each launch.
    LaunchBound {
        /// Its place among the devices of the process.
        device: usize,
    },
    /// A device communicated while no other kernel ran.
    Communication {
        /// Its place among the devices of the process.
        device: usize,
    },
    /// Ranks waited in collectives for the last to come.
    Late(Box<Lateness>),
    /// The host waited in calls that copy. They are given longest first.
    SynchronousCopies(Vec<Named>),
    /// These copies went through the driver's staging buffer.
    PageableCopies(Transfers),
    /// The host spent its time in calls that allocate and free. They are given longest first.
    Allocations(Vec<Named>),
    /// Threads waited for each other, the longest at the first of these barriers.
    Barriers(Vec<String>),
    /// A program of Python loses this in its steps.
    InSteps(Box<Loss>),
    /// One rank has more work than the others.
    Straggler(Box<Straggler>),
}

/// A problem of one process.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// What it is.
    pub problem: Problem,
    /// The place of the process in the summary.
    pub process: usize,
    /// The time that it takes, which is the most that mending it can save.
    pub cost_ns: u64,
    /// How many other processes or devices have the same problem, at a lower cost.
    pub others: usize,
}
