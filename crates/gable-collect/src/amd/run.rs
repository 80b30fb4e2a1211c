//! What rocprofv3 recorded in one run of the program.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gable_formats::trace::Trace;
use gable_model::timeline::{Activity, Agent, Event, Kernel, Process, Source, StringId};
use gable_model::{ScanError, Warning};

/// The ends of the names of the files that are read. What comes before tells the process.
const FILE_KINDS: [&str; 5] = [
    "kernel_trace.csv",
    "counter_collection.csv",
    "agent_info.csv",
    "marker_api_trace.csv",
    "hip_api_trace.csv",
];

#[derive(Clone, Debug, Default)]
pub(super) struct Launch {
    /// Among the processes that launched kernels, in the order they were created.
    pub process: usize,
    /// Likewise among the threads of its process, and how many those are.
    pub thread: (usize, usize),
    /// The number of the agent.
    pub gpu: u32,
    pub kernel: Arc<str>,
    /// Work-items in the grid and in a workgroup.
    pub sizes: Option<(u64, u64)>,
    /// Bytes of LDS and of scratch; vector, accumulation and scalar registers.
    pub resources: [Option<u32>; 5],
    pub span_ns: (u64, u64),
    pub in_marker: bool,
    /// Whether one call launched it together with others, as in a graph.
    pub in_graph: bool,
    /// One for each column that was asked for; empty if it was not counted.
    pub values: Vec<f64>,
}

#[derive(Debug, Default)]
pub(super) struct Run {
    /// Process by process, in the order of dispatch.
    pub launches: Vec<Launch>,
    pub process_count: usize,
    pub agents: BTreeMap<u32, Agent>,
    /// Damage in the files.
    pub warnings: Vec<Warning>,
}

/// What to look for.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub columns: &'a [String],
    pub marker: Option<&'a str>,
}

/// The files of a run, wherever below `directory` the release puts them.
pub(super) fn files_below(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let below = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files_below(&entry.path()),
        _ => Vec::from_iter(process_prefix(&entry.path()).is_some().then(|| entry.path())),
    };
    entries.flat_map(below).collect()
}

fn process_prefix(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    FILE_KINDS.iter().find_map(|kind| name.strip_suffix(kind))
}

impl Run {
    /// Reads the output of a run whose first process was `root_pid`.
    pub fn read(directory: &Path, root_pid: u32, wanted: Wanted<'_>) -> Result<Self, ScanError> {
        let mut processes = BTreeMap::<_, Vec<_>>::new();
        for path in files_below(directory) {
            let prefix = process_prefix(&path).unwrap_or_default().to_owned();
            let pid: u32 = prefix.trim_end_matches('_').parse().unwrap_or(root_pid);
            // Ids rise as processes and threads are created, until they wrap around.
            processes.entry((pid.wrapping_sub(root_pid), prefix)).or_default().push(path);
        }
        let mut run = Self::default();
        let has_kernels = |path: &PathBuf| {
            FILE_KINDS[..2].iter().any(|kind| path.to_string_lossy().ends_with(kind))
        };
        for files in processes.values().filter(|files| files.iter().any(has_kernels)) {
            let trace = Trace::open(files)?;
            run.warnings.extend(trace.warnings);
            for source in trace.sources {
                run.add_process(&*source, root_pid, wanted)?;
            }
        }
        Ok(run)
    }

    fn add_process(
        &mut self,
        source: &dyn Source,
        root_pid: u32,
        wanted: Wanted<'_>,
    ) -> Result<(), ScanError> {
        let mut records = Records::default();
        let process = source.scan(&mut |process, event| {
            records.add(process, event, wanted);
            Ok(())
        })?;
        self.warnings.extend(process.warnings);
        self.agents.extend(process.agents.into_iter().map(|(id, agent)| (id.0, agent)));

        let Records { launches, calls, mut ranges, .. } = records;
        let order = |event: &Event| event.thread.wrapping_sub(root_pid);
        let threads = BTreeSet::from_iter(launches.values().map(|(event, _)| order(event)));
        let threads = Vec::from_iter(threads);
        let mut launches_of_call = HashMap::<_, usize>::new();
        for (event, _) in launches.values() {
            *launches_of_call.entry(event.correlation).or_default() += 1;
        }
        join_overlapping(&mut ranges);
        for (event, launch) in launches.into_values() {
            let called_ns = calls.get(&event.correlation).copied().unwrap_or(event.start_ns);
            let range = ranges.get(ranges.partition_point(|range| *range.end() < called_ns));
            self.launches.push(Launch {
                process: self.process_count,
                thread: (threads.partition_point(|&other| other < order(&event)), threads.len()),
                in_marker: range.is_some_and(|range| range.contains(&called_ns)),
                in_graph: event.correlation != 0 && launches_of_call[&event.correlation] > 1,
                ..launch
            });
        }
        self.process_count += usize::from(!threads.is_empty());
        Ok(())
    }
}

fn join_overlapping(ranges: &mut Vec<RangeInclusive<u64>>) {
    ranges.sort_unstable_by_key(|range| *range.start());
    ranges.dedup_by(|later, earlier| {
        let overlaps = later.start() <= earlier.end();
        if overlaps {
            *earlier = *earlier.start()..=*earlier.end().max(later.end());
        }
        overlaps
    });
}

/// The events of one process.
#[derive(Default)]
struct Records {
    /// By dispatch.
    launches: BTreeMap<u64, (Event, Launch)>,
    /// When each call was made, by its correlation id.
    calls: HashMap<u64, u64>,
    /// When the wanted marker was open.
    ranges: Vec<RangeInclusive<u64>>,
    kernels: HashMap<StringId, Arc<str>>,
    columns: HashMap<StringId, Option<usize>>,
}

impl Records {
    fn add(&mut self, process: &Process, event: &Event, wanted: Wanted<'_>) {
        match &event.activity {
            Activity::Kernel(kernel) => drop(self.launch(process, event, kernel)),
            Activity::Counter(counter) => {
                let name = &process.strings[counter.name];
                let find = || wanted.columns.iter().position(|column| column == name);
                if let Some(column) = *self.columns.entry(counter.name).or_insert_with(find) {
                    let values = &mut self.launch(process, event, &counter.kernel).values;
                    values.resize(wanted.columns.len(), f64::NAN);
                    values[column] = counter.value;
                }
            }
            Activity::Call(_) => drop(self.calls.insert(event.correlation, event.start_ns)),
            Activity::Region(region) if wanted.marker == Some(&process.strings[region.name]) => {
                self.ranges.push(event.start_ns..=event.end_ns);
            }
            _ => {}
        }
    }

    fn launch(&mut self, process: &Process, event: &Event, kernel: &Kernel) -> &mut Launch {
        let symbol = process.symbol(kernel.symbol);
        let (_, launch) = self.launches.entry(kernel.dispatch).or_insert_with(|| {
            let name = || process.strings[symbol.name].into();
            let launch = Launch {
                gpu: kernel.placement.agent.0,
                kernel: self.kernels.entry(symbol.name).or_insert_with(name).clone(),
                sizes: kernel.shape.map(|shape| (shape.grid_size(), shape.workgroup_size())),
                span_ns: (event.start_ns, event.end_ns),
                ..Launch::default()
            };
            (*event, launch)
        });
        launch.learn([
            kernel.shared_bytes,
            kernel.scratch_bytes,
            symbol.vector_registers,
            symbol.accumulation_registers,
            symbol.scalar_registers,
        ]);
        launch
    }
}

impl Launch {
    /// Older releases give registers only with counters.
    pub fn learn(&mut self, resources: [Option<u32>; 5]) {
        self.resources.iter_mut().zip(resources).for_each(|(ours, other)| *ours = ours.or(other));
    }

    pub fn duration_ns(&self) -> u64 {
        self.span_ns.1.saturating_sub(self.span_ns.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(case: &str, columns: &[&str], marker: Option<&str>) -> Option<Run> {
        let directory = gable_testkit::shared(&format!("corpus/traces/{case}"))?;
        let columns = Vec::from_iter(columns.iter().map(|name| name.to_string()));
        Some(Run::read(&directory, 1, Wanted { columns: &columns, marker }).unwrap())
    }

    #[test]
    fn counters_that_a_real_rocprofv3_wrote_reach_their_launches() {
        let Some(run) = read("v3-counters-gfx950", &["absent", "SQ_LDS_BANK_CONFLICT"], None)
        else {
            return;
        };
        let launch = &run.launches[10];
        assert!(launch.values[0].is_nan());
        assert_eq!(
            (run.launches.len(), launch.sizes, launch.values[1]),
            (362, Some((1024, 256)), 512.0)
        );
        let gpu = super::super::Gpu::from_agent(launch.gpu, &run.agents[&launch.gpu]).unwrap();
        assert_eq!((&*gpu.device.arch, gpu.device.specs["total_l2_chan"]), ("gfx950", 128.0));
    }

    #[test]
    fn a_real_range_holds_the_kernel_that_ran_inside_it() {
        for (marker, is_inside) in [("launch", true), ("before launch", false)] {
            let Some(run) = read("v3-markers", &[], Some(marker)) else { return };
            assert_eq!(run.launches.iter().any(|launch| launch.in_marker), is_inside, "{marker}");
        }
    }
}
