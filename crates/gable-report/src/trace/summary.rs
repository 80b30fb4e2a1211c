//! The summary of a trace as a document.

use std::cmp::Reverse;

use gable_metrics::timeline::{
    GraphSummary, Named, Problem, ProcessSummary, PythonThread, PythonWaits, Summary, ThreadSummary,
};
use gable_model::timeline::Statistics;

use super::findings::describe;
use crate::ColumnKind::{Name, Number, Text};
use crate::cells::{count, cut_title, numbers, share, time, unknown};
use crate::numbers::{counted, duration, scaled};
use crate::{Block, Cell, Column, Document, Link, Style};

/// The summary, with at most `top` rows in each table.
pub fn summary(summary: &Summary, top: usize) -> Document {
    let mut document = overview(summary);
    document.blocks.extend(tables(summary, top, Trees::Drawn).blocks);
    document
}

/// What the trace is of, and what stands out in it.
pub fn overview(summary: &Summary) -> Document {
    let mut document = introduction(summary);
    document.blocks.extend(super::steps::document(summary, None).blocks);
    let others = summary.findings.iter().filter(|it| !matches!(it.problem, Problem::InSteps(_)));
    if others.clone().next().is_some() {
        let findings = others.map(|finding| describe(summary, finding));
        let fields = findings.map(|found| (Style::Warning.span(found.title), found.text));
        document.heading(2, "Findings");
        document.blocks.push(Block::Fields(fields.collect()));
    }
    document
}

/// What the trace is of.
pub(crate) fn introduction(summary: &Summary) -> Document {
    let mut document = Document::default();
    let longest_ns = summary.processes.iter().map(|process| process.duration_ns).max();
    let longest = duration(longest_ns.unwrap_or(0) as f64);
    let ranks = summary.job.as_ref().map_or(0, |job| job.ranks.len());
    let title = match &summary.processes[..] {
        _ if ranks > 1 => format!("Trace of {ranks} ranks: the longest took {longest}"),
        [process] if process.identity.pid == 0 => format!("Trace of {longest}"),
        [process] => format!("Trace of {}: {longest}", process.identity.title()),
        all => format!("Trace of {} processes: the longest took {longest}", all.len()),
    };
    document.heading(1, title);
    let calls = |rows: &[Named]| rows.iter().map(|row| row.statistics.calls).sum();
    let counts = [
        (calls(&summary.kernels), "kernel", "kernels"),
        (summary.graph_launches, "graph launch", "graph launches"),
        (summary.transfers.values().map(|of| of.statistics.calls).sum(), "copy", "copies"),
        (summary.allocations, "allocation or free", "allocations and frees"),
        (calls(&summary.calls), "call", "calls"),
        (calls(&summary.regions), "region", "regions"),
        (summary.operators.uses.values().map(|cost| cost.calls).sum(), "operator", "operators"),
        (summary.sampled.total.samples, "sample", "samples"),
    ];
    let present = counts.into_iter().filter(|(count, ..)| *count > 0);
    let is_partial = summary.kernels.iter().any(|row| row.statistics.has_uncounted);
    let text = |(count, one, many)| {
        let bound = if is_partial && one == "kernel" { "at least " } else { "" };
        format!("{bound}{}", counted(count as usize, one, many))
    };
    let counts = Vec::from_iter(present.map(text));
    let counts =
        if counts.is_empty() { "It holds no events.".to_owned() } else { counts.join(", ") };
    document.paragraph(Style::Plain, counts);
    if summary.lost_records > 0 {
        let lost = counted(summary.lost_records as usize, "record was", "records were");
        let text = format!(
            "{lost} lost while recording: counts and totals are too low, and gaps may be false."
        );
        document.paragraph(Style::Warning, text);
    }
    document
}

/// Whether the trees of calls and of regions are among the tables.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trees {
    Drawn,
    /// A page has them apart, so that they can fold.
    LeftOut,
}

/// The tables of the summary.
pub(crate) fn tables(summary: &Summary, top: usize, trees: Trees) -> Document {
    let mut view = View { summary, top, document: Document::default(), is_cut: false };
    for (title, table) in summary.job.iter().flat_map(crate::job::tables) {
        view.table(title, table.columns, table.rows.into_iter());
    }
    view.threads();
    view.devices();
    view.names("Kernels", &summary.kernels, Extra::Share);
    for (title, table) in super::operators::tables(&summary.operators) {
        view.table(title, table.columns, table.rows.into_iter());
    }
    let shapes = super::shapes::table(&super::shapes::costliest(summary));
    view.table("Operators by shape", shapes.columns, shapes.rows.into_iter());
    for remark in super::shapes::remarks(summary) {
        view.document.paragraph(Style::Plain, remark);
    }
    for (title, table) in
        super::communication::tables(summary).into_iter().chain(super::messages::tables(summary))
    {
        view.table(title, table.columns, table.rows.into_iter());
    }
    view.graphs();
    view.transfers();
    view.names("Calls", &summary.calls, Extra::Data);
    view.names("Regions", &summary.regions, Extra::None);
    if trees == Trees::Drawn {
        view.is_cut |= super::region_tree::add_section(&mut view.document, summary, top);
    }
    view.python_threads();
    view.is_cut |= super::sampled::add_sections(&mut view.document, &summary.sampled, top);
    if trees == Trees::Drawn {
        view.is_cut |= super::sampled::add_call_tree(&mut view.document, &summary.sampled, top);
    }
    if view.is_cut {
        view.document.paragraph(Style::Faint, "--top N shows more rows, and --format json all.");
    }
    view.document
}

pub(super) struct View<'a> {
    pub summary: &'a Summary,
    top: usize,
    document: Document,
    /// Whether some table has more rows than are shown.
    is_cut: bool,
}

fn mean_if_any(statistics: &Statistics, reason: &str) -> Cell {
    if statistics.calls == 0 { unknown(reason) } else { time(statistics.mean_ns()) }
}

fn work_ns(graph: &GraphSummary) -> u64 {
    graph.nodes.iter().map(|node| node.statistics.total_ns).fold(0, u64::saturating_add)
}

impl View<'_> {
    /// Adds the first rows under a heading, or nothing if there are none.
    pub fn table(
        &mut self,
        title: &str,
        columns: impl IntoIterator<Item = Column>,
        rows: impl ExactSizeIterator<Item = Vec<Cell>>,
    ) {
        let all = rows.len();
        if all == 0 {
            return;
        }
        self.is_cut |= all > self.top;
        self.document.heading(2, cut_title(title, self.top, all));
        self.document.table(Vec::from_iter(columns), rows.take(self.top));
    }

    /// A cell that leads to the rows of a process.
    fn cell_in(&self, process: &ProcessSummary, text: &str) -> Cell {
        let place = self.summary.processes.element_offset(process);
        Cell::text(self.qualified(process, text)).linked(place.map(Link::Process))
    }

    /// `text`, with its process if there are several.
    fn qualified(&self, process: &ProcessSummary, text: &str) -> String {
        match self.summary.processes.len() {
            1 => text.to_owned(),
            _ => format!("{text}, {}", process.identity.title()),
        }
    }

    fn threads(&mut self) {
        let processes = &self.summary.processes;
        // The table of ranks has these waits already.
        if self.summary.job.is_some() && processes.iter().all(|it| it.threads.len() < 2) {
            return;
        }
        let threads = processes
            .iter()
            .flat_map(|process| process.threads.iter().map(move |it| (process, it)));
        let mut threads = Vec::from_iter(threads);
        threads
            .sort_by_key(|(_, it)| Reverse(it.mpi_ns.saturating_add(it.barrier_ns.unwrap_or(0))));
        let no_waits = || unknown("barriers were not recorded, or OpenMP tasks run at them");
        let row = |(process, thread): (_, &ThreadSummary)| {
            let known = |ns: Option<u64>| ns.map_or_else(no_waits, |ns| time(ns as f64));
            let waiting = |work_ns| share(thread.duration_ns - work_ns, thread.duration_ns);
            vec![
                self.cell_in(process, &thread.tid.to_string()),
                time(thread.duration_ns as f64),
                known(thread.work_ns()),
                time(thread.mpi_ns as f64),
                known(thread.barrier_ns),
                thread.work_ns().map_or_else(no_waits, waiting),
            ]
        };
        let rows = Vec::from_iter(threads.into_iter().map(row));
        let columns = numbers(["Time", "Work", "Waiting in MPI", "At barriers", "Waiting share"]);
        self.table("Threads", [Text.titled("Thread")].into_iter().chain(columns), rows.into_iter());
    }

    fn python_threads(&mut self) {
        let processes = self.summary.processes.iter();
        let threads = processes
            .flat_map(|process| process.python_threads.iter().map(move |it| (process, it)));
        let mut threads = Vec::from_iter(threads);
        if threads.iter().all(|(_, thread)| thread.waits.is_none() && thread.gpu_ns == 0) {
            return;
        }
        threads.sort_by_key(|(_, thread)| Reverse(thread.running_ns));
        let row = |(process, thread): (_, &PythonThread)| {
            let waits = thread
                .waits
                .map(|PythonWaits { gil_ns, queue_ns, other_ns }| [gil_ns, queue_ns, other_ns]);
            let waits = waits.map(|waits| waits.map(|ns| time(ns as f64)));
            let waits = waits.unwrap_or_else(|| {
                [(); 3].map(|()| unknown("it has no sample of a wait; --clock wall takes those"))
            });
            let known = [time(thread.running_ns as f64), time(thread.gpu_ns as f64)];
            [self.cell_in(process, &thread.tid.to_string())]
                .into_iter()
                .chain(known)
                .chain(waits)
                .collect()
        };
        let rows = Vec::from_iter(threads.into_iter().map(row));
        let columns = numbers([
            "Running",
            "Waiting for the GPU",
            "For the GIL",
            "For a queue",
            "Other waits",
        ]);
        self.table(
            "Threads of Python",
            [Text.titled("Thread")].into_iter().chain(columns),
            rows.into_iter(),
        );
    }

    fn devices(&mut self) {
        let processes = self.summary.processes.iter();
        let mut devices: Vec<_> = processes
            .flat_map(|process| process.devices.iter().map(move |at| (process, at)))
            .collect();
        devices.sort_by_key(|(_, device)| Reverse(device.busy_ns));
        let rows: Vec<_> = (devices.into_iter())
            .map(|(process, device)| {
                vec![
                    self.cell_in(process, &device.name),
                    count(device.operations),
                    time(device.span_ns as f64),
                    time(device.busy_ns as f64),
                    time((device.span_ns - device.busy_ns) as f64),
                    share(device.busy_ns, device.span_ns),
                ]
            })
            .collect();
        let columns = numbers(["Operations", "First to last", "Busy", "Idle", "Busy share"]);
        self.table("GPUs", [Text.titled("GPU")].into_iter().chain(columns), rows.into_iter());
    }

    fn names(&mut self, title: &str, rows: &[Named], extra: Extra) {
        let with_share = extra == Extra::Share;
        let whole_ns = rows.iter().map(|row| row.statistics.total_ns).fold(0, u64::saturating_add);
        let mut columns = vec![Name.titled("Name")];
        columns.extend(numbers(["Calls", "Total"]));
        columns.extend(with_share.then(|| Number.titled("Share")));
        columns.extend(numbers(["Mean", "Min", "Max"]));
        let sizes = &self.summary.call_bytes;
        let with_size =
            extra == Extra::Data && rows.iter().any(|row| sizes.contains_key(&row.name));
        columns.extend(with_size.then(|| Number.titled("Data")));
        let row = |Named { name, statistics }: &Named| {
            let if_counted = |cell| match statistics.has_uncounted {
                true => unknown("its calls were not counted"),
                false => cell,
            };
            let calls = if_counted(count(statistics.calls));
            let mut cells = vec![Cell::text(name), calls, time(statistics.total_ns as f64)];
            cells.extend(with_share.then(|| share(statistics.total_ns, whole_ns)));
            cells.push(if_counted(time(statistics.mean_ns())));
            cells.extend([statistics.min_ns, statistics.max_ns].map(
                |ns| match statistics.has_pooled {
                    true => unknown("some of its calls were timed together"),
                    false => time(ns as f64),
                },
            ));
            let size = sizes.get(name).map(|&bytes| bytes as f64);
            let size = size.map(|bytes| Cell::number(bytes, scaled(bytes, "B")));
            cells.extend(with_size.then(|| size.unwrap_or_default()));
            cells
        };
        self.table(title, columns, rows.iter().map(row));
    }

    fn transfers(&mut self) {
        let mut all: Vec<_> = self.summary.transfers.iter().collect();
        all.sort_by_key(|(_, transfers)| Reverse(transfers.statistics.total_ns));
        let rows = all.into_iter().map(|(direction, transfers)| {
            let Statistics { calls, total_ns, .. } = transfers.statistics;
            let amount = |per: f64, unit| match transfers.bytes {
                Some(bytes) if per > 0.0 => {
                    Cell::number(bytes as f64 / per, scaled(bytes as f64 / per, unit))
                }
                Some(_) => unknown("they took no time"),
                None => unknown("the trace does not have their sizes"),
            };
            let name = Cell::text(direction.name()).linked(Link::Named(direction.name().into()));
            let mean = time(transfers.statistics.mean_ns());
            let size = amount(1.0, "B");
            let rate = amount(total_ns as f64 / 1e9, "B/s");
            vec![name, count(calls), time(total_ns as f64), mean, size, rate]
        });
        let columns = numbers(["Calls", "Total", "Mean", "Size", "Rate"]);
        self.table("Copies", [Text.titled("Direction")].into_iter().chain(columns), rows);
    }

    fn graphs(&mut self) {
        let mut graphs = Vec::new();
        for process in &self.summary.processes {
            let title = |graph: &GraphSummary| {
                self.qualified(process, &format!("graph {}", graph.executable))
            };
            graphs.extend(process.graphs.iter().map(|graph| (title(graph), graph)));
        }
        graphs.sort_by_key(|(_, graph)| Reverse(work_ns(graph)));
        let no_work = "the trace does not have its kernels";
        let rows = graphs.iter().map(|(title, graph)| {
            let of_work = |cell| if graph.nodes.is_empty() { unknown(no_work) } else { cell };
            vec![
                Cell::text(title),
                count(graph.launches),
                of_work(count(graph.nodes.chunk_by(|a, b| a.ordinal == b.ordinal).count() as u64)),
                of_work(time(work_ns(graph) as f64)),
                of_work(mean_if_any(
                    &graph.spans,
                    "the trace does not say which launch its work is of",
                )),
                mean_if_any(&graph.calls, "the trace does not have the launches"),
            ]
        });
        let columns = numbers(["Launches", "Nodes", "Work total", "Mean on GPU", "Mean in call"]);
        self.table("Graphs", [Text.titled("Graph")].into_iter().chain(columns), rows);

        let mut nodes = Vec::new();
        for (title, graph) in &graphs {
            let whole_ns = work_ns(graph);
            nodes.extend(graph.nodes.iter().map(|node| (title, whole_ns, node)));
        }
        nodes.sort_by_key(|(.., node)| Reverse(node.statistics.total_ns));
        let rows = nodes.into_iter().map(|(title, whole_ns, node)| {
            let Statistics { calls, total_ns, .. } = node.statistics;
            vec![
                Cell::text(title),
                count(node.ordinal),
                Cell::text(&node.name),
                count(calls),
                time(total_ns as f64),
                share(total_ns, whole_ns),
                time(node.statistics.mean_ns()),
            ]
        });
        let first = [Text.titled("Graph"), Number.titled("Node"), Name.titled("Name")];
        self.table(
            "Graph nodes",
            first.into_iter().chain(numbers(["Calls", "Total", "Of graph", "Mean"])),
            rows,
        );
    }
}

/// The column that a table of names has besides its durations.
#[derive(Clone, Copy, PartialEq)]
enum Extra {
    None,
    /// Calls and regions nest, so only kernels have shares that add up.
    Share,
    Data,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_time_has_no_share_and_a_region_has_no_data() {
        let statistics = Statistics { calls: 1, ..Statistics::default() };
        let rows = vec![Named { name: "MPI_Send".into(), statistics }];
        let summary = Summary {
            call_bytes: [("MPI_Send".into(), 80)].into(),
            kernels: rows.clone(),
            calls: rows.clone(),
            regions: rows,
            ..Summary::default()
        };
        let text = crate::text::render(&tables(&summary, 10, Trees::Drawn), 120);
        assert!(text.contains("took no time") && !text.contains("0%"), "{text}");
        assert_eq!(text.matches("80 B").count(), 1, "{text}");
    }
}
