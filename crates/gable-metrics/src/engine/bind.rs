//! Gives the names in formulas their meaning for one recording.

use foldhash::HashMap;
use gable_model::Workload;

use super::{Graph, NodeId, Unknown};
use crate::catalogue::{Catalogue, Input};
use crate::formula::{Expr, Formula, Operator, Statistic, Term};

/// Far above any GPU; it keeps a damaged specification from making endless tables.
const MAX_CHANNELS: f64 = 4096.0;

/// What `norm` divides counts by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NormalUnit {
    /// Nothing: counts are for one dispatch.
    #[default]
    PerKernel,
    /// Wavefronts launched.
    PerWave,
    /// Cycles that the device was active.
    PerCycle,
    /// Seconds that the dispatch ran.
    PerSecond,
}

impl NormalUnit {
    /// The quantity that `norm` stands for.
    pub fn quantity(self) -> &'static str {
        match self {
            Self::PerKernel => "per_kernel",
            Self::PerWave => "per_wave",
            Self::PerCycle => "per_cycle",
            Self::PerSecond => "per_second",
        }
    }
}

pub(crate) struct Binder<'a> {
    pub graph: Graph,
    pub catalogue: &'a Catalogue,
    pub normal_unit: NormalUnit,
    workload: &'a Workload,
    columns: HashMap<&'a str, usize>,
    /// `None` while a name is being bound: `norm` and `channels` can lead back to it.
    names: HashMap<(&'a str, Option<usize>), Option<NodeId>>,
}

impl<'a> Binder<'a> {
    pub fn new(catalogue: &'a Catalogue, workload: &'a Workload, normal_unit: NormalUnit) -> Self {
        let columns = workload.source.columns().iter().map(String::as_str).zip(0..).collect();
        Self {
            graph: Graph::default(),
            catalogue,
            normal_unit,
            workload,
            columns,
            names: HashMap::default(),
        }
    }

    pub fn formula(&mut self, formula: &'a Formula, channel: Option<usize>) -> NodeId {
        self.expr(&formula.root, channel)
    }

    pub fn name(&mut self, name: &'a str, channel: Option<usize>) -> NodeId {
        match self.names.get(&(name, channel)) {
            Some(Some(node)) => return *node,
            Some(None) => return self.unknown(&format!("`{name}` depends on itself")),
            None => self.names.insert((name, channel), None),
        };
        let lookup =
            |values: &std::collections::BTreeMap<String, f64>, key: &str| values.get(key).copied();
        let node = match self.catalogue.input(name) {
            Some(Input::Quantity(quantity)) => self.formula(&quantity.formula, channel),
            Some(Input::Column) => self.column(name),
            Some(Input::Ceiling(key)) => self.graph.constant(
                lookup(&self.workload.ceilings, key).ok_or_else(|| Unknown::Ceiling(key.into())),
            ),
            Some(Input::Specification(key)) => self.graph.constant(
                lookup(&self.workload.device.specs, key)
                    .ok_or_else(|| Unknown::Specification(key.into())),
            ),
            Some(Input::AsUpstream) => self.graph.constant(Ok(self.catalogue.as_upstream.into())),
            Some(Input::Norm) => self.name(self.normal_unit.quantity(), None),
            Some(Input::Channel) => match channel {
                Some(channel) => self.graph.constant(Ok(channel as f64)),
                None => self.unknown("`channel` needs a `per channel` table or `all_channels`"),
            },
            None => self.unknown(&format!("`{name}` is not defined for {}", self.catalogue.arch)),
        };
        self.names.insert((name, channel), Some(node));
        node
    }

    /// How many L2 channels the device has.
    pub fn channels(&mut self) -> Result<usize, Unknown> {
        let count = self.name("channels", None);
        match self.graph.constant_value(count).transpose()? {
            Some(count) if (1.0..=MAX_CHANNELS).contains(&count) => Ok(count as usize),
            _ => Err(Unknown::stated(&format!(
                "`channels` is not a constant from 1 to {MAX_CHANNELS}"
            ))),
        }
    }

    fn expr(&mut self, expr: &'a Expr, channel: Option<usize>) -> NodeId {
        match &expr.term {
            Term::Number(number) => self.graph.constant(Ok(*number)),
            Term::Name(name) => self.name(name, channel),
            Term::NameHas(text) => self.graph.name_has(text),
            Term::Unknown(reason) => {
                self.unknown(reason.as_deref().unwrap_or("it has no formula on this architecture"))
            }
            Term::Channel(counter) => match self.constant(&expr.arguments[0], channel) {
                // An integer is written several times faster than a double.
                Ok(index) if index.fract() == 0.0 => {
                    self.column(&format!("{counter}[{}]", index as i64))
                }
                Ok(index) => self.column(&format!("{counter}[{index}]")),
                Err(reason) => self.graph.constant(Err(reason)),
            },
            Term::AllChannels => match self.channels() {
                Ok(count) => {
                    let terms: Vec<_> = (0..count)
                        .map(|channel| self.expr(&expr.arguments[0], Some(channel)))
                        .collect();
                    self.combine(Operator::Add, &terms)
                }
                Err(reason) => self.graph.constant(Err(reason)),
            },
            Term::Aggregate(statistic) => {
                let values = self.expr(&expr.arguments[0], channel);
                self.graph.statistic(*statistic, values)
            }
            Term::Quantile => match (
                self.expr(&expr.arguments[0], channel),
                self.constant(&expr.arguments[1], channel),
            ) {
                (values, Ok(fraction @ 0.0..=1.0)) => self
                    .graph
                    .statistic(Statistic::Quantile((fraction * 1e6).round() as u32), values),
                _ => self.unknown("a quantile must be a constant from 0 to 1"),
            },
            Term::Apply(operator) => {
                let arguments: Vec<_> =
                    expr.arguments.iter().map(|argument| self.expr(argument, channel)).collect();
                match operator {
                    Operator::Min | Operator::Max | Operator::SmoothMax | Operator::FirstKnown => {
                        self.combine(*operator, &arguments)
                    }
                    _ => self.graph.apply(*operator, &arguments),
                }
            }
        }
    }

    /// Joins any number of terms with an associative operator, in a tree that stays shallow.
    fn combine(&mut self, operator: Operator, terms: &[NodeId]) -> NodeId {
        if let [only] = terms {
            return *only;
        }
        let (left, right) = terms.split_at(terms.len() / 2);
        let halves = [self.combine(operator, left), self.combine(operator, right)];
        self.graph.apply(operator, &halves)
    }

    fn constant(&mut self, expr: &'a Expr, channel: Option<usize>) -> super::Value {
        let node = self.expr(expr, channel);
        self.graph
            .constant_value(node)
            .unwrap_or_else(|| Err(Unknown::stated("a channel number must be a constant")))
    }

    fn column(&mut self, name: &str) -> NodeId {
        match self.columns.get(name) {
            Some(position) => self.graph.column(*position),
            None => self.graph.constant(Err(Unknown::Counters([name.to_owned()].into()))),
        }
    }

    fn unknown(&mut self, reason: &str) -> NodeId {
        self.graph.constant(Err(Unknown::stated(reason)))
    }
}
