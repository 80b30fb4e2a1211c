//! All formulas of an analysis as one graph, in which equal subexpressions are one node.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::value::{self, Unknown, Value};
use crate::formula::{Operator, Statistic};

/// How a ratio is taken over many dispatches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Aggregate {
    /// The total of the numerator over the total of the divisor.
    #[default]
    Totals,
    /// The mean of each dispatch's ratio.
    Mean,
}

/// A node's arguments always have smaller ids than the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct NodeId(pub(super) usize);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Node {
    /// The bits of an `f64`, or a reason.
    Constant(Result<u64, Unknown>),
    /// A position in the source's columns.
    Column(usize),
    NameHas(String),
    Apply(Operator, Vec<NodeId>),
    Statistic(Statistic, NodeId),
    /// The ratio of two totals, over the dispatches that have both.
    Ratio([NodeId; 2]),
}

impl Node {
    pub fn arguments(&self) -> &[NodeId] {
        match self {
            Self::Constant(_) | Self::Column(_) | Self::NameHas(_) => &[],
            Self::Apply(_, arguments) => arguments,
            Self::Statistic(_, argument) => std::slice::from_ref(argument),
            Self::Ratio(arguments) => arguments,
        }
    }
}

/// What lies at or below a node.
#[derive(Clone, Copy, Default)]
struct Traits {
    varies_by_dispatch: bool,
    has_total: bool,
    has_varying_divisor: bool,
    has_clamp: bool,
    /// A test, which is put to the totals instead of being averaged.
    is_test: bool,
}

#[derive(Default)]
pub(crate) struct Graph {
    pub(super) nodes: Vec<Node>,
    traits: Vec<Traits>,
    ids: HashMap<Node, NodeId>,
    on_totals: HashMap<NodeId, NodeId>,
}

impl Graph {
    pub fn constant(&mut self, value: Value) -> NodeId {
        self.insert(Node::Constant(value.map(f64::to_bits)), Traits::default())
    }

    pub fn column(&mut self, position: usize) -> NodeId {
        self.insert(
            Node::Column(position),
            Traits { varies_by_dispatch: true, ..Traits::default() },
        )
    }

    pub fn name_has(&mut self, text: &str) -> NodeId {
        self.insert(
            Node::NameHas(text.to_owned()),
            Traits { varies_by_dispatch: true, ..Traits::default() },
        )
    }

    /// The node's value, if no dispatch can change it.
    pub fn constant_value(&self, id: NodeId) -> Option<Value> {
        match &self.nodes[id.0] {
            Node::Constant(bits) => Some(bits.clone().map(f64::from_bits)),
            _ => None,
        }
    }

    pub fn apply(&mut self, operator: Operator, arguments: &[NodeId]) -> NodeId {
        if let Some(simpler) = self.simplify(operator, arguments) {
            return simpler;
        }
        let mut traits = Traits {
            has_clamp: operator == Operator::NoiseClamp,
            is_test: operator.is_test(),
            ..Traits::default()
        };
        traits.has_varying_divisor =
            operator == Operator::Divide && self.traits[arguments[1].0].varies_by_dispatch;
        for below in arguments.iter().map(|argument| self.traits[argument.0]) {
            traits.varies_by_dispatch |= below.varies_by_dispatch;
            traits.has_total |= below.has_total;
            traits.has_varying_divisor |= below.has_varying_divisor;
            traits.has_clamp |= below.has_clamp;
        }
        self.insert(Node::Apply(operator, arguments.to_vec()), traits)
    }

    /// Folds what is known before any dispatch is read, so that a metric that lacks a counter
    /// costs nothing and reads none of its other columns.
    fn simplify(&mut self, operator: Operator, arguments: &[NodeId]) -> Option<NodeId> {
        if !arguments.iter().any(|argument| matches!(self.nodes[argument.0], Node::Constant(_))) {
            return None;
        }
        let constants: Vec<_> =
            arguments.iter().map(|argument| self.constant_value(*argument)).collect();
        if let Some(values) = constants.iter().map(Option::as_ref).collect::<Option<Vec<_>>>() {
            return Some(self.constant(value::apply(operator, &values)));
        }
        match (operator, &constants[..]) {
            (Operator::If, [Some(Ok(test)), ..]) => {
                Some(arguments[if *test == 0.0 { 2 } else { 1 }])
            }
            (Operator::If, [Some(Err(_)), ..])
            | (Operator::FirstKnown, [Some(Ok(_)), _] | [_, Some(Err(_))])
            | (Operator::Multiply | Operator::Divide, [None, Some(Ok(1.0))]) => Some(arguments[0]),
            (Operator::FirstKnown, [Some(Err(_)), _]) => Some(arguments[1]),
            _ if operator.tolerates_unknown() => None,
            _ => {
                let reason = constants
                    .into_iter()
                    .filter_map(|constant| constant?.err())
                    .reduce(Unknown::and)?;
                Some(self.constant(Err(reason)))
            }
        }
    }

    /// A statistic of the values that `id` has for each dispatch.
    pub fn statistic(&mut self, statistic: Statistic, id: NodeId) -> NodeId {
        let traits = self.traits[id.0];
        match self.constant_value(id) {
            Some(Err(_)) => id,
            _ if traits.has_total => {
                if let Some(factored) = self.with_total_factored_out(statistic, id) {
                    return factored;
                }
                self.constant(Err(Unknown::stated("it has no value for a single dispatch")))
            }
            _ => self.insert(
                Node::Statistic(statistic, id),
                Traits { has_total: true, has_clamp: traits.has_clamp, ..Traits::default() },
            ),
        }
    }

    /// `sum(x * total)` is `sum(x) * total`, which needs no second pass.
    fn with_total_factored_out(&mut self, statistic: Statistic, id: NodeId) -> Option<NodeId> {
        let Node::Apply(operator @ (Operator::Multiply | Operator::Divide), mut factors) =
            self.nodes[id.0].clone()
        else {
            return None;
        };
        let varying = match [0, 1].map(|side| self.traits[factors[side].0].varies_by_dispatch) {
            _ if !matches!(statistic, Statistic::Sum | Statistic::Mean) => return None,
            [true, false] => 0,
            [false, true] if operator == Operator::Multiply => 1,
            _ => return None,
        };
        factors[varying] = self.statistic(statistic, factors[varying]);
        Some(self.apply(operator, &factors))
    }

    /// The one value that stands for a formula over many dispatches.
    pub fn overall(&mut self, id: NodeId, aggregate: Aggregate) -> NodeId {
        let traits = self.traits[id.0];
        if aggregate == Aggregate::Mean && traits.varies_by_dispatch && !traits.has_total {
            self.statistic(Statistic::Mean, id)
        } else {
            self.applied_to_totals(id)
        }
    }

    fn applied_to_totals(&mut self, id: NodeId) -> NodeId {
        let is_plain = |traits: Traits| !traits.has_varying_divisor && !traits.has_total;
        if !self.traits[id.0].varies_by_dispatch {
            return id;
        }
        if let Some(known) = self.on_totals.get(&id) {
            return *known;
        }
        let result = match self.nodes[id.0].clone() {
            Node::Apply(operator, arguments)
                if !is_plain(self.traits[id.0]) || self.traits[id.0].is_test =>
            {
                if operator == Operator::Divide
                    && arguments.iter().all(|argument| is_plain(self.traits[argument.0]))
                {
                    self.insert(
                        Node::Ratio([arguments[0], arguments[1]]),
                        Traits { has_total: true, ..Traits::default() },
                    )
                } else {
                    let totals: Vec<_> = arguments
                        .iter()
                        .map(|argument| self.applied_to_totals(*argument))
                        .collect();
                    self.apply(operator, &totals)
                }
            }
            _ => self.statistic(Statistic::Mean, id),
        };
        self.on_totals.insert(id, result);
        result
    }

    /// For each `noise_clamp` under `id`, the largest share of its reference that it cut off.
    pub fn clamped_shares(&mut self, id: NodeId) -> Vec<NodeId> {
        if !self.traits[id.0].has_clamp {
            return Vec::new();
        }
        let mut pending = vec![id];
        let mut seen = BTreeSet::new();
        let mut shares = Vec::new();
        while let Some(id) = pending.pop() {
            if !self.traits[id.0].has_clamp || !seen.insert(id) {
                continue;
            }
            let node = self.nodes[id.0].clone();
            pending.extend(node.arguments());
            if let Node::Apply(Operator::NoiseClamp, arguments) = node {
                let shortfall = self.apply(Operator::Negate, &arguments[..1]);
                let share = self.apply(Operator::Divide, &[shortfall, arguments[1]]);
                shares.push(self.statistic(Statistic::Max, share));
            }
        }
        shares
    }

    /// The nodes at or below `roots` in order of evaluation, not looking below those that
    /// `descend` refuses.
    pub(super) fn reachable(
        &self,
        roots: &[NodeId],
        descend: impl Fn(&Node) -> bool,
    ) -> Vec<NodeId> {
        let mut needed = vec![false; self.nodes.len()];
        roots.iter().for_each(|root| needed[root.0] = true);
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if needed[index] && descend(node) {
                node.arguments().iter().for_each(|argument| needed[argument.0] = true);
            }
        }
        (0..needed.len()).filter(|index| needed[*index]).map(NodeId).collect()
    }

    fn insert(&mut self, node: Node, traits: Traits) -> NodeId {
        *self.ids.entry(node).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            self.traits.push(traits);
            NodeId(self.nodes.len() - 1)
        })
    }
}
