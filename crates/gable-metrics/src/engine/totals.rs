//! The values of a graph's nodes once the dispatches have been reduced.

use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::accumulate::Accumulator;
use super::graph::{Graph, Node, NodeId};
use super::program::Output;
use super::samples::{Samples, quantiles};
use super::value::{self, Unknown, Value};
use crate::formula::Statistic;

/// The values of the requested nodes over some dispatches.
pub(crate) struct Totals {
    positions: Arc<Vec<usize>>,
    values: Vec<Value>,
}

impl Totals {
    /// Only a node that was requested for these dispatches has a value.
    pub fn get(&self, id: NodeId) -> Value {
        self.values[self.positions[id.0]].clone()
    }
}

/// Computes [`Totals`] for one list of requested nodes.
pub(super) struct Finisher<'a> {
    graph: &'a Graph,
    outputs: &'a HashMap<NodeId, Output>,
    order: Vec<NodeId>,
    positions: Arc<Vec<usize>>,
}

impl<'a> Finisher<'a> {
    pub fn new(graph: &'a Graph, roots: &[NodeId], outputs: &'a HashMap<NodeId, Output>) -> Self {
        let order = graph.reachable(roots, |node| matches!(node, Node::Apply(..)));
        let mut positions = vec![usize::MAX; graph.nodes.len()];
        order.iter().enumerate().for_each(|(position, id)| positions[id.0] = position);
        Self { graph, outputs, order, positions: Arc::new(positions) }
    }

    /// The quantile nodes, each with its value for every one of `groups`, or for all values.
    pub fn quantiles(
        &self,
        samples: &Samples,
        groups: Option<usize>,
    ) -> io::Result<HashMap<NodeId, Vec<Value>>> {
        let mut wanted: HashMap<usize, Vec<(u32, NodeId)>> = HashMap::default();
        for (id, output) in self.outputs {
            if let (Output::Series(series), Node::Statistic(Statistic::Quantile(millionths), _)) =
                (output, &self.graph.nodes[id.0])
            {
                wanted.entry(*series).or_default().push((*millionths, *id));
            }
        }
        let of_series = |values: &mut Vec<f64>,
                         (series, mut nodes): (usize, Vec<(u32, NodeId)>)| {
            nodes.sort_unstable();
            let fractions: Vec<_> =
                nodes.iter().map(|(millionths, _)| f64::from(*millionths) / 1e6).collect();
            samples.read(series, values)?;
            let by_group = match groups {
                None => vec![quantiles(values, &fractions)],
                Some(count) => {
                    let mut split = vec![Vec::new(); count];
                    samples
                        .groups()
                        .zip(&*values)
                        .for_each(|(group, value)| split[group].push(*value));
                    split.iter().map(|values| quantiles(values, &fractions)).collect()
                }
            };
            let across_groups =
                |index: usize| by_group.iter().map(|group| group[index].clone()).collect();
            Ok(nodes
                .iter()
                .enumerate()
                .map(|(index, (_, id))| (*id, across_groups(index)))
                .collect())
        };
        let results: Vec<Vec<_>> =
            wanted.into_par_iter().map_init(Vec::new, of_series).collect::<io::Result<_>>()?;
        Ok(results.into_iter().flatten().collect())
    }

    pub fn finish(
        &self,
        accumulators: &[Accumulator],
        quantile: impl Fn(NodeId) -> Value,
    ) -> Totals {
        let mut values: Vec<Value> = Vec::with_capacity(self.order.len());
        for id in &self.order {
            let value = match (&self.graph.nodes[id.0], self.outputs.get(id)) {
                (Node::Apply(operator, arguments), _) => {
                    let arguments: Vec<_> = arguments
                        .iter()
                        .map(|argument| &values[self.positions[argument.0]])
                        .collect();
                    value::apply(*operator, &arguments)
                }
                (_, Some(Output::Series(_))) => quantile(*id),
                (Node::Statistic(statistic, _), Some(Output::Accumulator(index))) => {
                    accumulators[*index].value(Some(*statistic))
                }
                (_, Some(Output::Accumulator(index))) => accumulators[*index].value(None),
                (_, None) => self.graph.constant_value(*id).unwrap_or(Err(Unknown::NoDispatch)),
            };
            values.push(value);
        }
        Totals { positions: Arc::clone(&self.positions), values }
    }
}
