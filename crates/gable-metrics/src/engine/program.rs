//! The part of a graph that varies by dispatch, as steps over whole columns of a batch.

use foldhash::HashMap;
use gable_model::Batch;

use super::accumulate::{Accumulator, Kind};
use super::graph::{Graph, Node, NodeId};
use crate::formula::Operator;

/// Where the value of a node that reduces dispatches is found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Output {
    Accumulator(usize),
    Series(usize),
}

#[derive(Clone, Copy)]
enum Operand {
    /// A position among the columns of the batch.
    Column(usize),
    Register(usize),
}

enum Step {
    Fill {
        register: usize,
        number: f64,
    },
    NameHas {
        register: usize,
        text: String,
    },
    Apply {
        register: usize,
        operator: Operator,
        operands: Vec<Operand>,
    },
    /// Fills the next accumulator.
    Reduce {
        kind: Kind,
        operands: Vec<Operand>,
        by_group: bool,
    },
    /// Keeps the values as the next series.
    Keep(Operand),
}

/// Reductions are numbered in the order of their steps.
#[derive(Default)]
pub(super) struct Program {
    /// The source's columns that the steps read.
    pub columns: Vec<usize>,
    pub pooled_kinds: Vec<Kind>,
    pub group_kinds: Vec<Kind>,
    pub series: usize,
    pub pooled_outputs: HashMap<NodeId, Output>,
    pub group_outputs: HashMap<NodeId, Output>,
    steps: Vec<Step>,
    registers: usize,
}

/// What a program made of one batch.
pub(super) struct Reduced {
    pub pooled: Vec<Accumulator>,
    pub groups: Vec<Vec<Accumulator>>,
    /// The selected rows of each series, one series after another.
    pub series: Vec<f64>,
}

fn is_reduction(node: &Node) -> bool {
    matches!(node, Node::Statistic(..) | Node::Ratio(_))
}

impl Program {
    /// Its [`Self::columns`] begin with `columns`, which another program reads from the same batches.
    pub fn compile(
        graph: &Graph,
        pooled_roots: &[NodeId],
        group_roots: &[NodeId],
        columns: Vec<usize>,
    ) -> Self {
        let reductions_under = |roots| {
            let mut nodes = graph.reachable(roots, |node| !is_reduction(node));
            nodes.retain(|id| is_reduction(&graph.nodes[id.0]));
            nodes
        };
        let pooled = reductions_under(pooled_roots);
        let grouped = reductions_under(group_roots);
        let order = graph.reachable(&[&pooled[..], &grouped[..]].concat(), |_| true);
        let mut last_use = vec![NodeId(0); graph.nodes.len()];
        for id in &order {
            graph.nodes[id.0].arguments().iter().for_each(|argument| last_use[argument.0] = *id);
        }

        // Registers are reused as soon as they are dead, so that a batch's few stay in cache.
        let known = HashMap::from_iter(columns.iter().copied().zip(0..));
        let mut program = Self { columns, ..Self::default() };
        let mut free = Vec::new();
        let mut shared = HashMap::default();
        let mut places = vec![Operand::Column(0); graph.nodes.len()];
        for id in order {
            let node = &graph.nodes[id.0];
            let operands: Vec<_> =
                node.arguments().iter().map(|argument| places[argument.0]).collect();
            if is_reduction(node) {
                for (by_group, wanted) in [(false, &pooled), (true, &grouped)] {
                    if wanted.binary_search(&id).is_ok() {
                        program.add_reduction(id, node, &operands, by_group, &mut shared);
                    }
                }
            } else if let Node::Column(position) = node
                && let Some(&place) = known.get(position)
            {
                places[id.0] = Operand::Column(place);
            } else {
                places[id.0] = program.add_value(node, operands, &mut free);
            }
            for argument in node.arguments() {
                if let (Operand::Register(register), true) =
                    (places[argument.0], last_use[argument.0] == id)
                {
                    // An argument that is given twice is freed once.
                    last_use[argument.0] = NodeId(0);
                    free.push(register);
                }
            }
        }
        program
    }

    fn add_value(&mut self, node: &Node, operands: Vec<Operand>, free: &mut Vec<usize>) -> Operand {
        if let Node::Column(position) = node {
            self.columns.push(*position);
            return Operand::Column(self.columns.len() - 1);
        }
        let register = free.pop().unwrap_or(self.registers);
        self.registers = self.registers.max(register + 1);
        self.steps.push(match node {
            Node::Apply(operator, _) => Step::Apply { register, operator: *operator, operands },
            Node::NameHas(text) => Step::NameHas { register, text: text.clone() },
            Node::Constant(Ok(bits)) => Step::Fill { register, number: f64::from_bits(*bits) },
            _ => Step::Fill { register, number: f64::NAN },
        });
        Operand::Register(register)
    }

    /// `shared` lets the minimum and maximum of a formula use one step, and its quantiles one series.
    fn add_reduction<'a>(
        &mut self,
        id: NodeId,
        node: &'a Node,
        operands: &[Operand],
        by_group: bool,
        shared: &mut HashMap<(Option<Kind>, &'a [NodeId], bool), Output>,
    ) {
        let kind = match node {
            Node::Statistic(statistic, _) => Kind::behind(*statistic),
            _ => Some(Kind::Ratio),
        };
        let key = (kind, node.arguments(), by_group && kind.is_some());
        let output = *shared.entry(key).or_insert_with(|| match kind {
            Some(kind) => {
                self.steps.push(Step::Reduce { kind, operands: operands.to_vec(), by_group });
                let kinds = if by_group { &mut self.group_kinds } else { &mut self.pooled_kinds };
                kinds.push(kind);
                Output::Accumulator(kinds.len() - 1)
            }
            None => {
                self.steps.push(Step::Keep(operands[0]));
                self.series += 1;
                Output::Series(self.series - 1)
            }
        });
        let outputs = if by_group { &mut self.group_outputs } else { &mut self.pooled_outputs };
        outputs.insert(id, output);
    }

    /// Evaluates a batch. `selected` are the rows to pool, and each of `groups` is some of them.
    /// `weights` says how many dispatches each row is an example of, which quantiles pass over.
    pub fn run(
        &self,
        batch: &Batch,
        selected: &[usize],
        groups: &[Vec<usize>],
        weights: Option<&[f64]>,
    ) -> Reduced {
        let rows = batch.dispatches.len();
        let mut registers = vec![vec![0.0; rows]; self.registers];
        let zeros = vec![0.0; rows];
        let mut picked = Vec::new();
        let mut picked_divisors = Vec::new();
        let mut picked_weights = Vec::new();
        let mut reduced = Reduced {
            pooled: Vec::with_capacity(self.pooled_kinds.len()),
            groups: groups.iter().map(|_| Vec::with_capacity(self.group_kinds.len())).collect(),
            series: Vec::with_capacity(self.series * selected.len()),
        };
        for step in &self.steps {
            match step {
                Step::Fill { register, number } => registers[*register].fill(*number),
                Step::NameHas { register, text } => {
                    for (truth, dispatch) in registers[*register].iter_mut().zip(&batch.dispatches)
                    {
                        *truth = dispatch.kernel.contains(text).into();
                    }
                }
                Step::Apply { register, operator, operands } => {
                    let mut result = std::mem::take(&mut registers[*register]);
                    let argument = |index: usize| {
                        operands
                            .get(index)
                            .map_or(&zeros[..], |operand| read(*operand, batch, &registers))
                    };
                    apply(*operator, &mut result, [argument(0), argument(1), argument(2)]);
                    registers[*register] = result;
                }
                Step::Reduce { kind, operands, by_group } => {
                    let mut reduce = |rows: &[usize]| {
                        let values = pick(read(operands[0], batch, &registers), rows, &mut picked);
                        let divisors = operands.get(1).map(|operand| {
                            pick(read(*operand, batch, &registers), rows, &mut picked_divisors)
                        });
                        let divisors = divisors.unwrap_or(values);
                        match weights.map(|weights| pick(weights, rows, &mut picked_weights)) {
                            Some(weights) => {
                                Accumulator::weighted(*kind, values, divisors, weights)
                            }
                            None => Accumulator::of(*kind, values, divisors),
                        }
                    };
                    if *by_group {
                        reduced
                            .groups
                            .iter_mut()
                            .zip(groups)
                            .for_each(|(group, rows)| group.push(reduce(rows)));
                    } else {
                        reduced.pooled.push(reduce(selected));
                    }
                }
                Step::Keep(operand) => reduced.series.extend_from_slice(pick(
                    read(*operand, batch, &registers),
                    selected,
                    &mut picked,
                )),
            }
        }
        reduced
    }
}

fn read<'a>(operand: Operand, batch: &'a Batch, registers: &'a [Vec<f64>]) -> &'a [f64] {
    match operand {
        Operand::Column(column) => batch.column(column),
        Operand::Register(register) => &registers[register],
    }
}

/// The values at `rows`, which ascend; copied to `buffer` only if some are left out.
fn pick<'a>(values: &'a [f64], rows: &[usize], buffer: &'a mut Vec<f64>) -> &'a [f64] {
    if rows.len() == values.len() {
        return values;
    }
    buffer.clear();
    buffer.extend(rows.iter().map(|row| values[*row]));
    buffer
}

fn apply(operator: Operator, results: &mut [f64], arguments: [&[f64]; 3]) {
    fn each(results: &mut [f64], [a, b, c]: [&[f64]; 3], compute: impl Fn(f64, f64, f64) -> f64) {
        for (((result, a), b), c) in results.iter_mut().zip(a).zip(b).zip(c) {
            *result = compute(*a, *b, *c);
        }
    }
    // The commonest operators get loops of their own, which vectorise.
    match operator {
        Operator::Add => each(results, arguments, |a, b, _| a + b),
        Operator::Subtract => each(results, arguments, |a, b, _| a - b),
        Operator::Multiply => each(results, arguments, |a, b, _| a * b),
        Operator::Divide => each(results, arguments, |a, b, _| a / b),
        Operator::If => each(results, arguments, |a, b, c| Operator::If.apply(a, b, c)),
        Operator::FirstKnown => {
            each(results, arguments, |a, b, c| Operator::FirstKnown.apply(a, b, c));
        }
        Operator::Greater => each(results, arguments, |a, b, c| Operator::Greater.apply(a, b, c)),
        Operator::Min => each(results, arguments, |a, b, c| Operator::Min.apply(a, b, c)),
        Operator::Max => each(results, arguments, |a, b, c| Operator::Max.apply(a, b, c)),
        _ => each(results, arguments, |a, b, c| operator.apply(a, b, c)),
    }
}
