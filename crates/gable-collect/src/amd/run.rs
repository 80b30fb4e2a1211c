//! The launches of one run, from the files that rocprofv3 wrote.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gable_formats::trace::Trace;
use gable_model::timeline::{Activity, AgentId, Event, Kernel, Process, Source, StringId};
use gable_model::{LaunchId, ScanError};

use super::error::AmdError;
use super::hardware::Columns;
use super::machine::Gpu;
use crate::profile::run::{Counts, Launch, Resources, Run, Sizes, fingerprint};

const KERNEL_FILE: &str = "kernel_trace.csv";
const COUNTER_FILE: &str = "counter_collection.csv";
/// The ends of the names of the files that are read. What comes before tells the process.
const FILE_KINDS: [&str; 5] =
    [KERNEL_FILE, COUNTER_FILE, "agent_info.csv", "marker_api_trace.csv", "hip_api_trace.csv"];

/// What to look for.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    /// The passes that the run counted.
    pub passes: &'a [&'a Columns],
    pub range: Option<&'a str>,
    /// Whether launches in different shapes are of different kinds.
    pub by_shape: bool,
    pub is_multiplexed: bool,
}

/// The files of a run, wherever below `directory` the release puts them.
fn files_below(directory: &Path) -> Vec<PathBuf> {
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

fn is_kind(path: &Path, kind: &str) -> bool {
    path.to_string_lossy().ends_with(kind)
}

/// The files of a run that hold counters.
pub(super) fn counter_files(directory: &Path) -> impl Iterator<Item = PathBuf> {
    files_below(directory).into_iter().filter(|path| is_kind(path, COUNTER_FILE))
}

/// Reads the output of a run whose first process was `root_pid`. `gpus`, by agent, gains those that
/// only rocprofv3 describes.
pub(super) fn read(
    directory: &Path,
    root_pid: u32,
    wanted: Wanted<'_>,
    gpus: &mut BTreeMap<u32, Gpu>,
) -> Result<Run, ScanError> {
    let mut processes = BTreeMap::<_, Vec<_>>::new();
    for path in files_below(directory) {
        let prefix = process_prefix(&path).unwrap_or_default().to_owned();
        let pid: u32 = prefix.trim_end_matches('_').parse().unwrap_or(root_pid);
        // Ids rise as processes and threads are created, until they wrap around.
        processes.entry((pid.wrapping_sub(root_pid), prefix)).or_default().push(path);
    }
    let mut run = Run::default();
    let has_kernels = |path: &PathBuf| is_kind(path, KERNEL_FILE) || is_kind(path, COUNTER_FILE);
    for files in processes.values().filter(|files| files.iter().any(has_kernels)) {
        let trace = Trace::open(files)?;
        run.warnings.extend(trace.warnings);
        for source in trace.sources {
            add_process(&mut run, &*source, root_pid, wanted, gpus)?;
        }
    }
    Ok(run)
}

fn add_process(
    run: &mut Run,
    source: &dyn Source,
    root_pid: u32,
    wanted: Wanted<'_>,
    gpus: &mut BTreeMap<u32, Gpu>,
) -> Result<(), ScanError> {
    let mut records = Records::default();
    let process = source.scan(&mut |process, event| {
        records.add(process, event, wanted);
        Ok(())
    })?;
    let order = |event: &Event| event.thread.wrapping_sub(root_pid);
    let threads = BTreeSet::from_iter(records.dispatches.values().map(|it| order(&it.event)));
    let threads = Vec::from_iter(threads);
    let mut launches_of_call = HashMap::<_, usize>::new();
    for dispatch in records.dispatches.values() {
        *launches_of_call.entry(dispatch.event.correlation).or_default() += 1;
    }
    join_overlapping(&mut records.ranges);
    for (number, Dispatch { event, agent, mut launch, counted }) in records.dispatches {
        let gpu = match gpus.entry(agent.0) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let described =
                    process.agents.get(&agent).and_then(|it| Gpu::from_agent(agent.0, it));
                new.insert(described.ok_or(AmdError::UnknownAgent(agent.0))?)
            }
        };
        let shared_bytes = launch.resources.shared_bytes.filter(|_| wanted.is_multiplexed);
        launch.shape = fingerprint(launch.sizes);
        launch.kind = fingerprint((
            agent,
            &launch.symbol,
            wanted.by_shape.then_some((launch.sizes, shared_bytes)),
        ));
        let called_ns = records.calls.get(&event.correlation).copied().unwrap_or(event.start_ns);
        let range = records.ranges.get(records.ranges.partition_point(|it| *it.end() < called_ns));
        launch.in_range = range.is_some_and(|range| range.contains(&called_ns));
        launch.gpu = Some(gpu.ordinal);
        launch.process = run.threads.len();
        launch.thread = threads.binary_search(&order(&event)).ok();
        launch.in_graph = event.correlation != 0 && launches_of_call[&event.correlation] > 1;
        // Each launch is a round of its own, so the others borrow from the latest before them.
        launch.counts = counted.map(|(pass, values)| Counts {
            pass,
            round: number as u32,
            values: values.into(),
        });
        run.launches.push(launch);
    }
    run.threads.extend((!threads.is_empty()).then_some(threads.len()));
    run.warnings.extend(process.warnings);
    Ok(())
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

/// What the files say of one launch.
struct Dispatch {
    event: Event,
    agent: AgentId,
    launch: Launch,
    /// The pass that it was counted in, and its values.
    counted: Option<(usize, Vec<f64>)>,
}

/// The events of one process.
#[derive(Default)]
struct Records {
    /// By number.
    dispatches: BTreeMap<u64, Dispatch>,
    /// When each call was made, by its correlation id.
    calls: HashMap<u64, u64>,
    /// When the wanted range was open, on any thread.
    ranges: Vec<RangeInclusive<u64>>,
    kernels: HashMap<StringId, Arc<str>>,
    /// The pass of each counter, and its place in that.
    columns: HashMap<StringId, Option<(usize, usize)>>,
}

impl Records {
    fn add(&mut self, process: &Process, event: &Event, wanted: Wanted<'_>) {
        match &event.activity {
            Activity::Kernel(kernel) => drop(self.dispatch(process, event, kernel)),
            Activity::Call(_) if wanted.range.is_some() => {
                self.calls.insert(event.correlation, event.start_ns);
            }
            Activity::Region(region) if wanted.range == Some(&process.strings[region.name]) => {
                self.ranges.push(event.start_ns..=event.end_ns);
            }
            Activity::Counter(counter) => {
                let name = &process.strings[counter.name];
                let place_in = |(pass, columns): (usize, &&Columns)| {
                    Some((pass, columns.names.iter().position(|column| column == name)?))
                };
                let find = || wanted.passes.iter().enumerate().find_map(place_in);
                if let Some((pass, column)) = *self.columns.entry(counter.name).or_insert_with(find)
                {
                    let unknown = || (pass, vec![f64::NAN; wanted.passes[pass].names.len()]);
                    let dispatch = self.dispatch(process, event, &counter.kernel);
                    let (own_pass, values) = dispatch.counted.get_or_insert_with(unknown);
                    if *own_pass == pass {
                        values[column] = counter.value;
                    }
                }
            }
            _ => {}
        }
    }

    fn dispatch(&mut self, process: &Process, event: &Event, kernel: &Kernel) -> &mut Dispatch {
        let symbol = process.symbol(kernel.symbol);
        let dispatch = self.dispatches.entry(kernel.dispatch).or_insert_with(|| {
            let name = self
                .kernels
                .entry(symbol.name)
                .or_insert_with(|| process.strings[symbol.name].into());
            let launch = Launch {
                id: Some(LaunchId { pid: process.identity.pid, dispatch: kernel.dispatch }),
                tid: Some(event.thread).filter(|&tid| tid != 0),
                symbol: Arc::clone(name),
                name: Arc::clone(name),
                sizes: kernel
                    .shape
                    .map(|it| Sizes { grid: it.grid_size(), workgroup: it.workgroup_size() }),
                span_ns: Some((event.start_ns, event.end_ns)),
                ..Launch::default()
            };
            Dispatch { event: *event, agent: kernel.placement.agent, launch, counted: None }
        });
        dispatch.launch.resources.learn(Resources::of(kernel, symbol));
        dispatch
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_that_a_real_rocprofv3_wrote_reach_their_launches() {
        let Some(directory) = gable_testkit::shared("corpus/traces/v3-counters-gfx950") else {
            return;
        };
        let names = vec!["absent".into(), "SQ_LDS_BANK_CONFLICT".into()];
        let passes = &[&Columns { names, ..Columns::default() }];
        let wanted = Wanted { passes, range: None, by_shape: true, is_multiplexed: false };
        let mut gpus = BTreeMap::new();
        let run = read(&directory, 1, wanted, &mut gpus).unwrap();
        let launch = &run.launches[10];
        let values = &launch.counts.as_ref().unwrap().values;
        assert!(values[0].is_nan());
        assert_eq!(
            (run.launches.len(), launch.sizes, values[1]),
            (362, Some(Sizes { grid: 1024, workgroup: 256 }), 512.0)
        );
        let gpu = gpus.values().next().unwrap();
        assert_eq!((&*gpu.device.arch, gpu.device.specs["total_l2_chan"]), ("gfx950", 128.0));
    }

    #[test]
    fn a_real_range_holds_the_kernel_that_was_launched_inside_it() {
        let Some(directory) = gable_testkit::shared("corpus/traces/v3-markers") else { return };
        // This recording does not describe its GPU, as the machine's topology would.
        let device = gable_model::Device {
            vendor: gable_model::Vendor::Amd,
            arch: "gfx942".into(),
            model: String::new(),
            specs: BTreeMap::new(),
        };
        let mut gpus = [(1, Gpu { ordinal: 0, agent: 1, device, fields: Vec::new() })].into();
        for (range, is_inside) in [("launch", true), ("before launch", false)] {
            let wanted =
                Wanted { passes: &[], range: Some(range), by_shape: true, is_multiplexed: false };
            let run = read(&directory, 1, wanted, &mut gpus).unwrap();
            assert_eq!(run.launches.iter().any(|launch| launch.in_range), is_inside, "{range}");
        }
    }
}
