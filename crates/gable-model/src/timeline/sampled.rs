//! The samples of any number of processes, summed by call path and by function.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::path::Path;

use foldhash::HashMap;

use super::call_tree::{CallTree, NodeId};
use super::event::Activity;
use super::ordered::Ordered;
use super::owners::Owner;
use super::process::Process;
use super::python::PythonStacks;
use super::sample::{Gauge, GaugeKind, Sample};
use super::strings::{StringId, Strings};
use crate::ScanError;

/// Some samples, and the time that they stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    /// How many.
    pub samples: u64,
    /// Their time, running or waiting.
    pub ns: u64,
    /// The part of it that was spent waiting.
    pub waiting_ns: u64,
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.ns = self.ns.saturating_add(other.ns);
        self.waiting_ns = self.waiting_ns.saturating_add(other.waiting_ns);
    }
}

/// The samples of a function or of a call path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Those in which it was innermost.
    pub own: Weight,
    /// Those in which it appears. Recursion counts once.
    pub total: Weight,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.own += other.own;
        self.total += other.total;
    }
}

fn higher(one: Option<f64>, other: Option<f64>) -> Option<f64> {
    one.into_iter().chain(other).reduce(f64::max)
}

/// What tells one sampled function from another. Its names are in [`Sampled::strings`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// Its name.
    pub name: StringId,
    /// The path of its program or library.
    pub module: Option<StringId>,
    /// The line on which it begins, if it is Python's.
    pub first_python_line: Option<u32>,
}

impl Function {
    fn remark(name: StringId) -> Self {
        Self { name, module: None, first_python_line: None }
    }
}

/// A function's samples over all its call paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HotFunction {
    /// The function.
    pub function: Function,
    /// Its samples.
    pub cost: Cost,
    /// The file and line at which it was most often innermost.
    pub hottest_line: Option<(StringId, u32)>,
}

/// The samples of a run. Threads and processes are summed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sampled {
    /// The names of functions, modules and files.
    pub strings: Strings,
    /// The call paths.
    pub tree: CallTree<Function, Cost>,
    /// All the samples.
    pub total: Weight,
    /// The most memory that any one process was seen to have in RAM.
    pub peak_resident_bytes: Option<u64>,
    /// The most processors that any one process was seen to keep busy.
    pub peak_cpu_load: Option<f64>,
    /// By name and unit, the values of the sensors of processes that have no kernels to tell more.
    pub sensors: BTreeMap<[String; 2], Vec<f64>>,
    lines: HashMap<(Function, StringId, u32), Weight>,
}

impl Sampled {
    /// The samples of one process.
    pub fn of(trace: &Ordered) -> Result<Self, ScanError> {
        let mut sampled = Self::default();
        let mut own = vec![Weight::default(); trace.process.contexts.ids().len()];
        trace.try_for_each_sampled(|event| {
            match event.activity {
                Activity::Sample(Sample { stack, waiting }) => {
                    let ns = event.duration_ns();
                    own[stack.index()] +=
                        Weight { samples: 1, ns, waiting_ns: if waiting { ns } else { 0 } };
                }
                Activity::Gauge(Gauge { kind: GaugeKind::ResidentMemory, value }) => {
                    sampled.peak_resident_bytes =
                        sampled.peak_resident_bytes.max(Some(value as u64));
                }
                Activity::Gauge(Gauge { kind: GaugeKind::CpuLoad, value }) => {
                    sampled.peak_cpu_load = higher(sampled.peak_cpu_load, Some(value));
                }
                Activity::Gauge(Gauge { kind: GaugeKind::Sensor { name, unit }, value })
                    if trace.census.kernels == 0 =>
                {
                    let key = [name, unit].map(|text| trace.process.strings[text].to_owned());
                    sampled.sensors.entry(key).or_default().push(value);
                }
                _ => {}
            }
            Ok(())
        })?;
        sampled.add_stacks(&trace.process, &own);
        Ok(sampled)
    }

    fn add_stacks(&mut self, process: &Process, own: &[Weight]) {
        let Process { contexts: stacks, strings, .. } = process;
        let mut totals = own.to_vec();
        for stack in stacks.ids().rev() {
            let weight = totals[stack.index()];
            *stacks.caller(stack).map_or(&mut self.total, |at| &mut totals[at.index()]) += weight;
        }
        let python = PythonStacks::of(process);
        let mut ids = HashMap::default();
        // For each stack, the innermost of its frames that is shown, and that frame's line.
        let mut shown = vec![None; totals.len()];
        for stack in stacks.ids().filter(|stack| totals[stack.index()].samples > 0) {
            let frame = stacks.frame(stack);
            let caller = stacks.caller(stack);
            let outer = caller.and_then(|caller| shown[caller.index()]);
            let is_hidden =
                python.is_hidden(stack) || caller.and_then(|it| python.wait(it)).is_some();
            let (node, line) = outer.filter(|_| is_hidden).unwrap_or_else(|| {
                let mut own_id =
                    |id| *ids.entry(id).or_insert_with(|| self.strings.intern(&strings[id]));
                let name = own_id(frame.function);
                let module = frame.module.map(&mut own_id);
                let line = frame.file.map(&mut own_id).zip(frame.line);
                let (function, line) = match python.wait(stack) {
                    Some(wait) => (Function::remark(self.strings.intern(wait.remark())), None),
                    None => (
                        Function { name, module, first_python_line: frame.first_python_line() },
                        line,
                    ),
                };
                let node = self.tree.child(outer.map(|(parent, _)| parent), function);
                self.tree[node].total += totals[stack.index()];
                (node, line)
            });
            shown[stack.index()] = Some((node, line));
            let own = own[stack.index()];
            self.tree[node].own += own;
            if let Some((file, line)) = line.filter(|_| own.samples > 0) {
                *self.lines.entry((*self.tree.key(node), file, line)).or_default() += own;
            }
        }
    }

    /// Adds the samples of other processes.
    pub fn merge(&mut self, other: &Self) {
        self.total += other.total;
        self.peak_resident_bytes = self.peak_resident_bytes.max(other.peak_resident_bytes);
        self.peak_cpu_load = higher(self.peak_cpu_load, other.peak_cpu_load);
        for (key, values) in &other.sensors {
            self.sensors.entry(key.clone()).or_default().extend(values);
        }
        let ids: Vec<_> = other.strings.iter().map(|(_, text)| self.strings.intern(text)).collect();
        let own_function = |&Function { name, module, first_python_line }| Function {
            first_python_line,
            name: ids[name.index()],
            module: module.map(|module| ids[module.index()]),
        };
        let mut nodes: Vec<NodeId> = Vec::new();
        for theirs in other.tree.nodes() {
            let parent = other.tree.parent(theirs).map(|parent| nodes[parent.index()]);
            let node = self.tree.child(parent, own_function(other.tree.key(theirs)));
            self.tree[node] += other.tree[theirs];
            nodes.push(node);
        }
        for ((function, file, line), &weight) in &other.lines {
            *self.lines.entry((own_function(function), ids[file.index()], *line)).or_default() +=
                weight;
        }
    }

    /// The same samples, with the insides of MPI as one function and gable's runtime as another.
    pub fn of_the_program(mut self) -> Self {
        let mut tree = CallTree::<_, Cost>::default();
        // For each old node, its owner and the nearest node at or above it that is shown.
        let mut places = Vec::<(Owner, Option<NodeId>)>::new();
        for old in self.tree.nodes() {
            let function = *self.tree.key(old);
            let cost = self.tree[old];
            let above = self.tree.parent(old).map(|parent| places[parent.index()]);
            let (caller, mut node) = above.unwrap_or((Owner::Program, None));
            let module = function.module.map(|module| Path::new(&self.strings[module]));
            let (owner, is_shown) = caller.then(&self.strings[function.name], module);
            if is_shown {
                let shown = *node.insert(tree.child(node, function));
                let own = if owner == Owner::Program { cost.own } else { Weight::default() };
                tree[shown] += Cost { own, ..cost };
            }
            if let Some(name) = owner.name().filter(|_| cost.own.samples > 0) {
                let leaf = tree.child(node, Function::remark(self.strings.intern(name)));
                tree[leaf] += Cost { own: cost.own, total: cost.own };
            }
            places.push((owner, node));
        }
        Self { tree, ..self }
    }

    /// The same samples, with a function that calls itself as one step of each path.
    pub fn without_direct_recursion(&self) -> Self {
        let mut tree = CallTree::<_, Cost>::default();
        let mut nodes = Vec::<NodeId>::new();
        for old in self.tree.nodes() {
            let function = *self.tree.key(old);
            let cost = self.tree[old];
            let parent = self.tree.parent(old).map(|parent| nodes[parent.index()]);
            let (node, total) = match parent.filter(|&parent| *tree.key(parent) == function) {
                Some(itself) => (itself, Weight::default()),
                None => (tree.child(parent, function), cost.total),
            };
            tree[node] += Cost { total, ..cost };
            nodes.push(node);
        }
        Self {
            tree,
            strings: self.strings.clone(),
            lines: self.lines.clone(),
            sensors: self.sensors.clone(),
            ..*self
        }
    }

    /// The call paths with their depths, depth first, and the costliest of siblings first.
    pub fn paths(&self) -> Vec<(usize, NodeId)> {
        self.tree.depth_first(|node| Reverse(self.tree[node].total.ns))
    }

    /// Every function, by the time in which it was innermost.
    pub fn hot_functions(&self) -> Vec<HotFunction> {
        // With each function, how often it is on the path that leads to the node in hand.
        let mut functions: HashMap<Function, (Cost, u32)> = HashMap::default();
        let mut path = Vec::new();
        for (depth, node) in self.paths() {
            for left in path.drain(depth..) {
                functions.entry(left).or_default().1 -= 1;
            }
            path.push(*self.tree.key(node));
            let (cost, open) = functions.entry(*self.tree.key(node)).or_default();
            cost.own += self.tree[node].own;
            if *open == 0 {
                cost.total += self.tree[node].total;
            }
            *open += 1;
        }
        let mut hottest = HashMap::default();
        for (&(function, file, line), &Weight { ns, .. }) in &self.lines {
            let best = hottest.entry(function).or_insert((ns, file, line));
            *best = (ns, file, line).max(*best);
        }
        let mut functions: Vec<_> = (functions.into_iter())
            .map(|(function, (cost, _))| {
                let hottest_line = hottest.get(&function).map(|&(_, file, line)| (file, line));
                HotFunction { function, cost, hottest_line }
            })
            .collect();
        functions.sort_by_key(|HotFunction { function, cost, .. }| {
            (
                Reverse((cost.own.ns, cost.total.ns)),
                function.name,
                function.module,
                function.first_python_line,
            )
        });
        functions
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timeline::{Event, Frame, FrameKind, Sorter};

    /// Each stack is its functions' one-letter names, outermost first, and a line.
    fn add_process(sampled: &mut Sampled, stacks: &[(&str, u32)]) {
        let mut process = Process::default();
        let mut sorter = Sorter::default();
        let file = Some(process.strings.intern("app.c"));
        for &(names, line) in stacks {
            let stack = names.chars().fold(None, |caller, name| {
                let function = process.strings.intern(&name.to_string());
                let frame = Frame {
                    kind: FrameKind::Native,
                    function,
                    module: None,
                    file,
                    line: Some(line),
                    inlined: false,
                };
                Some(process.contexts.intern(caller, frame))
            });
            let activity = Activity::Sample(Sample { stack: stack.unwrap(), waiting: false });
            sorter
                .push(Event { start_ns: 0, end_ns: 10, thread: 1, correlation: 0, activity })
                .unwrap();
        }
        sampled.merge(&Sampled::of(&sorter.finish(process).unwrap()).unwrap());
    }

    #[test]
    fn processes_and_lines_merge_and_recursion_counts_once() {
        let mut sampled = Sampled::default();
        add_process(&mut sampled, &[("mfff", 1), ("mfg", 2), ("m", 3)]);
        add_process(&mut sampled, &[("mg", 4), ("mg", 4), ("mf", 1)]);
        let rows = sampled.hot_functions().into_iter().map(|hot| {
            let name = &sampled.strings[hot.function.name];
            let line = hot.hottest_line.unwrap().1;
            (name, hot.cost.own.samples, hot.cost.total.samples, line)
        });
        assert_eq!(rows.collect::<Vec<_>>(), [("g", 3, 3, 4), ("f", 2, 3, 1), ("m", 1, 6, 3)]);
        assert_eq!((sampled.total.ns, sampled.tree.nodes().len()), (60, 6));

        let folded = sampled.without_direct_recursion();
        assert_eq!(
            (folded.hot_functions(), folded.tree.nodes().len()),
            (sampled.hot_functions(), 4)
        );
    }
}
