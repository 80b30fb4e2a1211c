//! A run under ROCm's rocprofv3, which recorded the GPU while gable recorded the CPU. Both use
//! `CLOCK_BOOTTIME`.

use std::sync::Arc;

use gable_model::timeline::{Identity, Source};

use super::RawProcess;

/// The directory, inside the recording, that the tool writes to.
pub const TOOL_DIRECTORY: &str = "rocprofv3";

/// Gives each process what the tool recorded of it. `processes` is not empty.
pub fn join(mut processes: Vec<RawProcess>, driven: Vec<Box<dyn Source>>) -> Vec<Box<dyn Source>> {
    for source in driven {
        let theirs = source.identity();
        let is_same = |at: &RawProcess| {
            at.driven.is_none() && (at.identity.pid == theirs.pid || at.images.is_empty())
        };
        let place = processes.iter().position(is_same).unwrap_or_else(|| {
            processes.push(processes[0].without_events());
            processes.len() - 1
        });
        let process = &mut processes[place];
        if process.images.is_empty() {
            let Identity { pid, parent_pid, command, .. } = theirs.clone();
            process.identity = Identity { pid, parent_pid, command, ..process.identity.clone() };
        }
        process.driven = Some(source);
    }
    processes.into_iter().map(|process| Box::new(process) as Box<dyn Source>).collect()
}

impl RawProcess {
    fn without_events(&self) -> Self {
        Self {
            identity: self.identity.clone(),
            birth: None,
            images: Vec::new(),
            clock: Arc::clone(&self.clock),
            conventions: Arc::clone(&self.conventions),
            driven: None,
            failure: None,
            lost_records: 0,
            warnings: Vec::new(),
            ..*self
        }
    }
}
