//! The command lines of rocprofv3.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::error::AmdError;
use super::filter::Filter;
use super::hardware::Columns;
use super::table::{CounterTable, Schema};
use crate::rocprofv3::Rocprofv3;

/// An installed rocprofv3, and the flags that it has.
pub(super) struct Tool<'a> {
    rocprofv3: &'a Rocprofv3,
    known: BTreeSet<String>,
    /// `None` if it was not found.
    pub table: Option<CounterTable>,
}

/// What a run counts. Every run also lists all kernels, with their times.
#[derive(Clone, Copy)]
pub(super) enum Task<'a> {
    Times,
    /// PC samples, by these flags. They do not go with counters.
    Samples(&'a [String]),
    Pass(&'a Columns, &'a Filter),
    /// Successive launches on a GPU that pass the filter take these groups in turn.
    Rotation(&'a [&'a Columns], &'a Filter),
}

impl<'a> Tool<'a> {
    pub fn new(rocprofv3: &'a Rocprofv3) -> Result<Self, AmdError> {
        let known = rocprofv3.vocabulary();
        let known =
            known.map_err(|reason| AmdError::BrokenTool(rocprofv3.path().into(), reason))?;
        let tool = Self { rocprofv3, known, table: CounterTable::of(rocprofv3) };
        if tool.has("--pmc") { Ok(tool) } else { Err(AmdError::OldTool(rocprofv3.path().into())) }
    }

    pub fn path(&self) -> &Path {
        self.rocprofv3.path()
    }

    pub fn has(&self, flag: &str) -> bool {
        self.known.contains(flag)
    }

    /// Counter groups are a key of the input file and not in the help. `--version` came with them.
    pub fn has_groups(&self) -> bool {
        self.has("--version")
    }

    /// All that comes before the program. Files for rocprofv3 go into `scratch`, and its own into `output`.
    pub fn command(&self, task: Task<'_>, scratch: &Path, output: &Path) -> io::Result<Command> {
        let mut command = self.rocprofv3.command();
        let file = |name: &str, contents: String| {
            fs::write(scratch.join(name), contents).map(|()| scratch.join(name))
        };
        let mut definitions = Vec::new();
        match task {
            Task::Times | Task::Rotation([], _) => {}
            Task::Samples(flags) => drop(command.args(flags)),
            Task::Pass(columns, _) => {
                command.arg("--pmc").args(&columns.names);
                definitions.extend(&columns.definitions);
            }
            Task::Rotation([columns], _) if !self.has_groups() => {
                command.arg("--pmc").args(&columns.names);
                // Without the table they are a guess, and this is the only run.
                definitions.extend(columns.definitions.iter().filter(|_| self.table.is_some()));
            }
            Task::Rotation(groups, _) => {
                let names = Vec::from_iter(groups.iter().map(|columns| &columns.names));
                let job = json!({"jobs": [{"pmc_groups": names, "pmc_group_interval": 1}]});
                command.arg("-i").arg(file("groups.json", job.to_string())?);
                for definition in groups.iter().flat_map(|columns| &columns.definitions) {
                    definitions.extend(Some(definition).filter(|it| !definitions.contains(it)));
                }
            }
        }
        if let Task::Pass(_, filter) | Task::Rotation(_, filter) = task {
            command.args(filter.flags().filter(|[flag, _]| self.has(flag)).flatten());
        }
        // One that cannot be told of them leaves those counters out, which is then reported.
        if !definitions.is_empty() && self.has("--extra-counters") {
            let usual = if self.has_groups() { Schema::Listed } else { Schema::ByName };
            let schema = self.table.as_ref().map_or(usual, |table| table.schema);
            command.arg("--extra-counters").arg(file("counters.yaml", schema.write(&definitions))?);
        }
        if !matches!(task, Task::Pass(..)) {
            let timeline = ["--marker-trace", "--hip-runtime-trace", "--memory-copy-trace"];
            command.args(timeline.into_iter().filter(|flag| self.has(flag)));
        }
        command.args(["--kernel-trace", "--output-format", "csv"]);
        // Only JSON has the addresses of samples.
        command.args(matches!(task, Task::Samples(_)).then_some("json"));
        Rocprofv3::write_into(&mut command, output);
        Ok(command)
    }
}
