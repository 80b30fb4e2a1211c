//! Events as Parquet tables, for DuckDB and Spark. `docs/scripting.md` gives the schema.

mod table;

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use gable_model::ScanError;
use gable_model::timeline::{
    Activity, ContextId, Event, GraphNode, Kernel, Origin, Placement, Process,
};

use super::launch_regions::LaunchRegions;
use super::vocabulary::{domain, event_name};
use super::write::{Part, Writer};
use table::{Row, Table};

/// What every table begins with. `?` allows null; a column is a whole number unless it has a type.
const COMMON: &str = "rank? name:text pid? tid? start_ns? duration_ns?";
const ON_DEVICE: &str = "agent stream? correlation_id? graph_exec_id? graph_node_id?";
const CONTEXT: &str =
    "region?:text region_path?:text operator?:text module?:text file?:text line? dims?:text";

/// Each table's directory, and its other columns.
const TABLES: [(&str, &[&str]); 6] = [
    ("kernels", &[ON_DEVICE, "dispatch_id symbol:text grid_size? workgroup_size? calls", CONTEXT]),
    ("copies", &[ON_DEVICE, "bytes?"]),
    ("regions", &["category:text"]),
    ("calls", &["category:text correlation_id? bytes? peer?"]),
    ("samples", &["stack:text module?:text file?:text line? waiting:boolean"]),
    ("counters", &["agent dispatch_id counter:text value:double"]),
];

/// The file of each table: for the prefix `DIR/NAME`, `DIR/kernels/NAME.parquet` and so on.
pub(super) fn paths(prefix: &Path) -> [PathBuf; 6] {
    let name = prefix.file_name().unwrap_or_default();
    TABLES.map(|(table, _)| prefix.with_file_name(table).join(name).with_added_extension("parquet"))
}

/// `table` is a place in [`TABLES`].
fn create(prefix: &Path, table: usize) -> Result<Table, ScanError> {
    Table::create(paths(prefix)[table].clone(), &[&[COMMON], TABLES[table].1].concat().join(" "))
}

/// A table without events has a file too, so that a query need not know which there are.
pub(super) struct ParquetWriter(Vec<Table>);

impl ParquetWriter {
    pub fn create(prefix: &Path) -> Result<Self, ScanError> {
        (0..TABLES.len()).map(|table| create(prefix, table)).collect::<Result<_, _>>().map(Self)
    }
}

impl Writer for ParquetWriter {
    fn add(&mut self, part: &Part<'_>) -> Result<(), ScanError> {
        let process = &part.trace.process;
        let mut stacks = HashMap::default();
        let [kernels, copies, regions, calls, samples, counters] = &mut self.0[..] else {
            unreachable!("there is a table for each of TABLES");
        };
        let strings = &process.strings;
        let mut launch_regions = LaunchRegions::new(process);
        part.trace.try_for_all(|event| {
            let name = event_name(process, &event.activity);
            let category = domain(strings, &event.activity);
            match &event.activity {
                Activity::Kernel(kernel) => {
                    let Kernel { placement, dispatch, symbol, shape, .. } = *kernel;
                    if let Some(table) = part.counters {
                        for (column, value) in table.of(dispatch)? {
                            let row = begin(counters, process, event, name);
                            counter_row(row, kernel, &table.names[column], value).end()?;
                        }
                    }
                    let enclosing = launch_regions.of(kernel);
                    let operator = part.trace.operator_of(event);
                    let origin =
                        operator.and_then(|it| it.kind.origin()).map(|id| process.origins[id]);
                    let Origin { source, module, dims, .. } = origin.unwrap_or_default();
                    on_device(begin(kernels, process, event, name), event, placement)
                        .number(Some(dispatch))
                        .text(Some(&strings[process.symbol(symbol).name]))
                        .number(shape.map(|shape| shape.grid_size()))
                        .number(shape.map(|shape| shape.workgroup_size()))
                        .number(Some(kernel.calls).filter(|&calls| calls > 0))
                        .text(enclosing.map(|regions| regions.innermost))
                        .text(enclosing.map(|regions| regions.path.as_str()))
                        .text(operator.map(|operator| &strings[operator.name]))
                        .text(module.map(|module| &strings[module]))
                        .text(source.map(|source| &strings[source.file]))
                        .number(source.map(|source| source.line.into()))
                        .text(dims.map(|dims| &strings[dims]))
                }
                Activity::Transfer(transfer) => {
                    let name = transfer.direction.name();
                    on_device(begin(copies, process, event, name), event, transfer.placement)
                        .number(transfer.bytes)
                }
                Activity::Region(_) => begin(regions, process, event, name).text(Some(category)),
                Activity::Call(call) => begin(calls, process, event, name)
                    .text(Some(category))
                    .number(known(event.correlation))
                    .number(call.bytes)
                    .number(call.peer.map(u64::from)),
                Activity::Sample(sample) => {
                    let frame = process.contexts.frame(sample.stack);
                    let stack = stacks.entry(sample.stack);
                    begin(samples, process, event, name)
                        .text(Some(stack.or_insert_with(|| folded(process, sample.stack))))
                        .text(frame.module.map(|module| &strings[module]))
                        .text(frame.file.map(|file| &strings[file]))
                        .number(frame.line.map(u64::from))
                        .boolean(sample.waiting)
                }
                Activity::Counter(counter) => {
                    let kernel_name = &strings[process.kernel_name(&counter.kernel)];
                    let row = begin(counters, process, event, kernel_name);
                    counter_row(row, &counter.kernel, name, counter.value)
                }
                Activity::Allocation(_) | Activity::GraphLaunch(_) | Activity::Gauge(_) => {
                    return Ok(());
                }
            }
            .end()
        })
    }

    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>, ScanError> {
        self.0.into_iter().map(Table::finish).collect()
    }
}

fn known(id: impl Into<u64>) -> Option<u64> {
    Some(id.into()).filter(|&id| id != 0)
}

/// Times count from 1970 where that is known, so that ranks converted apart are on one clock.
fn begin<'a>(table: &'a mut Table, process: &Process, event: &Event, name: &str) -> Row<'a> {
    let identity = &process.identity;
    // A kernel ends where it starts only if its time was lost.
    let is_timed = event.duration_ns() > 0 || !matches!(event.activity, Activity::Kernel(_));
    (table.row().number(identity.rank.map(u64::from)).text(Some(name)))
        .number(known(identity.pid))
        .number(known(event.thread))
        .number(is_timed.then(|| event.start_ns.saturating_add(identity.epoch_ns.unwrap_or(0))))
        .number(is_timed.then(|| event.total_ns()))
}

fn counter_row<'a>(row: Row<'a>, kernel: &Kernel, counter: &str, value: f64) -> Row<'a> {
    (row.number(Some(kernel.placement.agent.0.into())).number(Some(kernel.dispatch)))
        .text(Some(counter))
        .double(value)
}

fn on_device<'a>(row: Row<'a>, event: &Event, at: Placement) -> Row<'a> {
    // Stream 0 is the default one, except in a table that does not say who launched its kernels.
    let stream = Some(at.stream).filter(|&stream| stream != 0 || event.thread != 0);
    (row.number(Some(at.agent.0.into())).number(stream))
        .number(known(event.correlation))
        .number(at.graph.map(|GraphNode { executable, .. }| executable.get()))
        .number(at.graph.map(|GraphNode { ordinal, .. }| ordinal))
}

/// The functions of a stack, outermost first, one on each line.
fn folded(process: &Process, stack: ContextId) -> String {
    let name = |stack| &process.strings[process.contexts.frame(stack).function];
    let mut names: Vec<_> = process.contexts.outwards(stack).map(name).collect();
    names.reverse();
    names.join("\n")
}
