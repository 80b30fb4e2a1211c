//! The call trees of one or more processes, and the rows that each component makes of them.

use std::collections::BTreeMap;

use foldhash::HashMap;
use gable_model::ScanError;
use gable_model::timeline::{
    Activity, CallTree, ContextId, Event, Gauge, GaugeKind, Identity, Nested, Nesting, Ordered,
    Process, Resource, Statistics, StringId, Strings,
};

use super::component::{Component, Dimension, MEMORY_UNITS, Measure, TIME_UNITS, Unit};

/// In a timeline profile, later calls share rows as in any other.
pub const MAX_SEPARATE_CALLS: u32 = 100_000;

/// How a profile is laid out.
#[derive(Clone, Debug)]
pub struct Layout {
    /// One row for each name, with no nesting.
    pub flat: bool,
    /// One row for each call of a region.
    pub timeline: bool,
    /// One tree for all threads.
    pub collapse_threads: bool,
    /// Deeper rows are left out.
    pub max_depth: usize,
    /// Whether inlined functions have rows of their own in sampled stacks.
    pub inlines: bool,
    /// Longer labels are cut in text.
    pub max_width: usize,
    /// Decimals in text.
    pub precision: usize,
    /// The unit of times.
    pub time_unit: Unit,
    /// The unit of sizes.
    pub memory_unit: Unit,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            flat: false,
            timeline: false,
            collapse_threads: false,
            max_depth: 512,
            inlines: false,
            max_width: 120,
            precision: 6,
            time_unit: TIME_UNITS[0],
            memory_unit: MEMORY_UNITS[0],
        }
    }
}

/// One measure of one call path.
#[derive(Clone, Copy, Debug, Default)]
struct Amount {
    all: Statistics,
    in_children: u64,
    /// The time on the wall over which it was measured.
    span_ns: u64,
}

/// Keys are a thread, a name and, where each call has a row, its number from 1.
type Tree = CallTree<RowKey, Amount>;

/// What tells a row from the others under its parent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct RowKey {
    thread: u32,
    name: StringId,
    /// 0, unless each call has a row of its own.
    call: u32,
}

/// The regions and the samples of some processes, summed by thread and call path.
pub struct Profile<'a> {
    layout: &'a Layout,
    processes: Vec<Identity>,
    strings: Strings,
    /// By what they are measured in besides time. Each has only the regions that were.
    regions: BTreeMap<Option<Resource>, Tree>,
    samples: Tree,
    thread_count: usize,
    too_deep: u64,
}

/// What is kept while one process is added.
struct Reading<'a> {
    process: &'a Process,
    /// The number of each thread: 0 for the main one, then in the order they were first seen.
    threads: HashMap<u32, u32>,
    nestings: BTreeMap<Option<Resource>, Nesting>,
    names: HashMap<StringId, StringId>,
}

impl Reading<'_> {
    fn name_in(&mut self, strings: &mut Strings, name: StringId) -> StringId {
        *self.names.entry(name).or_insert_with(|| strings.intern(&self.process.strings[name]))
    }

    fn thread(&mut self, event: &Event, layout: &Layout) -> u32 {
        let next = self.threads.len() as u32;
        let number = *self.threads.entry(event.thread).or_insert(next);
        if layout.collapse_threads { 0 } else { number }
    }
}

impl<'a> Profile<'a> {
    /// One of no process yet.
    pub fn new(layout: &'a Layout) -> Self {
        Self {
            layout,
            processes: Vec::new(),
            strings: Strings::default(),
            regions: Default::default(),
            samples: Tree::default(),
            thread_count: 1,
            too_deep: 0,
        }
    }

    /// Adds a process. Each of its threads shares the rows of the others' that has its number.
    pub fn add(&mut self, trace: &Ordered) -> Result<(), ScanError> {
        let process = &trace.process;
        let threads = HashMap::from_iter([(process.identity.pid, 0)]);
        let mut reading =
            Reading { process, threads, nestings: BTreeMap::new(), names: HashMap::default() };
        let mut stacks = BTreeMap::<(u32, ContextId), Statistics>::new();
        trace.try_for_all(|event| {
            match (event.activity, Nesting::name_of(event)) {
                (_, Some(name)) => {
                    self.add_region(&mut reading, event, name, None, event.duration_ns());
                }
                (Activity::Gauge(Gauge { kind: GaugeKind::Used(resource, name), value }), _) => {
                    self.add_region(&mut reading, event, name, Some(resource), value as u64);
                }
                (Activity::Sample(sample), _) => {
                    let key = (reading.thread(event, self.layout), sample.stack);
                    stacks.entry(key).or_default().add(event.duration_ns());
                }
                _ => {}
            }
            Ok(())
        })?;
        for ((thread, stack), periods) in stacks {
            self.add_stack(&mut reading, thread, stack, &periods);
        }
        self.processes.push(process.identity.clone());
        self.thread_count = self.thread_count.max(reading.threads.len());
        self.too_deep += reading.nestings.get(&None).map_or(0, |nesting| nesting.too_deep);
        Ok(())
    }

    /// How many regions were deeper than the layout allows.
    pub fn too_deep(&self) -> u64 {
        self.too_deep
    }

    /// Whether a timeline profile had more than [`MAX_SEPARATE_CALLS`].
    pub fn has_shared_rows(&self) -> bool {
        let is_full = |tree: &Tree| tree.nodes().len() > MAX_SEPARATE_CALLS as usize;
        self.layout.timeline && self.regions.values().any(is_full)
    }

    fn add_region(
        &mut self,
        reading: &mut Reading<'_>,
        event: &Event,
        name: StringId,
        of: Option<Resource>,
        value: u64,
    ) {
        let &Layout { flat, timeline, max_depth, .. } = self.layout;
        let tree = self.regions.entry(of).or_default();
        let call = tree.nodes().len() as u32 + 1;
        let call = if timeline && call <= MAX_SEPARATE_CALLS { call } else { 0 };
        let key = RowKey {
            thread: reading.thread(event, self.layout),
            name: reading.name_in(&mut self.strings, name),
            call,
        };
        let new = || Nesting::new(if flat { usize::MAX } else { max_depth });
        let nesting = reading.nestings.entry(of).or_insert_with(new);
        let nested = nesting.place(event, |parent| tree.child(parent.filter(|_| !flat), key));
        let Some(Nested { node, charged_to }) = nested else { return };
        tree[node].all.add(value);
        tree[node].span_ns = tree[node].span_ns.saturating_add(event.duration_ns());
        if let Some(parent) = charged_to {
            tree[parent].in_children = tree[parent].in_children.saturating_add(value);
        }
    }

    fn add_stack(
        &mut self,
        reading: &mut Reading<'_>,
        thread: u32,
        stack: ContextId,
        periods: &Statistics,
    ) {
        let stacks = &reading.process.contexts;
        let layout = self.layout;
        let frames = stacks.outwards(stack).map(|stack| stacks.frame(stack));
        let frames = frames.filter(|frame| layout.inlines || !frame.inlined);
        let mut names: Vec<_> =
            frames.map(|frame| reading.name_in(&mut self.strings, frame.function)).collect();
        if layout.flat {
            // Recursion counts once.
            let mut seen = foldhash::HashSet::default();
            names.retain(|name| seen.insert(*name));
        } else {
            names.drain(..names.len().saturating_sub(layout.max_depth.saturating_add(1)));
        }
        let mut parent = None;
        for (from_innermost, &name) in names.iter().enumerate().rev() {
            let node = self.samples.child(parent, RowKey { thread, name, call: 0 });
            let time = &mut self.samples[node];
            time.all.merge(periods);
            if from_innermost > 0 {
                time.in_children = time.in_children.saturating_add(periods.total_ns);
            }
            parent = Some(node).filter(|_| !layout.flat);
        }
    }

    /// The rows of one component. A region that was not measured in it has no row.
    pub fn table(&self, component: Component) -> Table<'_> {
        let is_sampled = matches!(component.measure, Measure::SampledTime | Measure::SampledShare);
        let regions = self.regions.get(&component.resource());
        let mut sampled_ns = HashMap::<u32, u64>::default();
        for node in self.samples.nodes() {
            let total_ns = sampled_ns.entry(self.samples.key(node).thread).or_default();
            *total_ns = total_ns.saturating_add(self.samples[node].own());
        }
        let mut rows = Vec::new();
        if let Some(tree) = if is_sampled { Some(&self.samples) } else { regions } {
            for (depth, node) in tree.depth_first(|node| tree.key(node).thread) {
                let &RowKey { thread, name, .. } = tree.key(node);
                let whole_ns = sampled_ns.get(&thread).copied().unwrap_or(0);
                let values = Values::of(&tree[node], component.measure, whole_ns);
                rows.push(Row { thread, depth, name: &self.strings[name], values });
            }
        }
        let unit = match component.dimension() {
            Dimension::Time => self.layout.time_unit,
            Dimension::Memory => self.layout.memory_unit,
            Dimension::Count => ("", 1.0),
            Dimension::Percent => ("%", 1.0),
        };
        let Self { thread_count, ref processes, layout, .. } = *self;
        Table { component, unit, rows, thread_count, processes, layout }
    }
}

impl Amount {
    fn own(&self) -> u64 {
        self.all.total_ns.saturating_sub(self.in_children)
    }
}

/// In nanoseconds, bytes, counts or percent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Values {
    pub count: u64,
    pub sum: f64,
    pub mean: f64,
    /// Without what its children have.
    pub own: f64,
    /// Of single calls, where they have values of their own.
    pub spread: Option<Spread>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Spread {
    pub min: f64,
    pub max: f64,
    pub squares: f64,
    pub variance: f64,
}

impl Values {
    fn of(amount: &Amount, measure: Measure, sampled_ns: u64) -> Self {
        let count = amount.all.calls;
        let total = amount.all.total_ns;
        let percent = |part: u64, whole: u64| 100.0 * part as f64 / whole.max(1) as f64;
        let ratio = |sum, own| Self { count, sum, mean: sum, own, spread: None };
        match measure {
            Measure::Duration | Measure::SampledTime | Measure::Used(_) => Self::measured(amount),
            Measure::Calls => Self { mean: 1.0, ..ratio(count as f64, count as f64) },
            Measure::Load => ratio(percent(total, amount.span_ns), percent(total, amount.span_ns)),
            Measure::SampledShare => {
                ratio(percent(total, sampled_ns), percent(amount.own(), sampled_ns))
            }
        }
    }

    fn measured(amount: &Amount) -> Self {
        let all = &amount.all;
        let min = all.min_ns as f64;
        let max = all.max_ns as f64;
        let squares = all.squares as f64;
        Self {
            count: all.calls,
            sum: all.total_ns as f64,
            mean: all.mean_ns(),
            own: amount.own() as f64,
            spread: Some(Spread { min, max, squares, variance: all.variance() }),
        }
    }
}

pub(super) struct Row<'a> {
    pub thread: u32,
    pub depth: usize,
    pub name: &'a str,
    pub values: Values,
}

/// One component of a profile: its call trees, depth first.
pub struct Table<'a> {
    pub(super) component: Component,
    pub(super) unit: Unit,
    pub(super) rows: Vec<Row<'a>>,
    pub(super) thread_count: usize,
    pub(super) processes: &'a [Identity],
    pub(super) layout: &'a Layout,
}

impl Table<'_> {
    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The rank that it is of, if it is of one process.
    pub(super) fn rank(&self) -> Option<u32> {
        if let [process] = self.processes { process.rank } else { None }
    }

    /// Such as `|0>>>   |_solve`.
    pub(super) fn label(&self, row: &Row<'_>) -> String {
        let rank = self.rank().map(|rank| format!("|{rank}")).unwrap_or_default();
        let digits = (self.thread_count - 1).max(1).ilog10() as usize + 1;
        let branch = row.depth.checked_sub(1).map(|depth| "  ".repeat(depth) + "|_");
        format!("{rank}|{:0digits$}>>> {}{}", row.thread, branch.unwrap_or_default(), row.name)
    }
}
