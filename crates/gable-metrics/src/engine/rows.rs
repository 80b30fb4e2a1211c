//! Evaluates formulas for each dispatch by itself.

use gable_model::Batch;

use super::graph::{Graph, NodeId};
use super::program::{Output, Program};
use crate::formula::Statistic;

/// The steps that give some nodes' values for every row of a batch.
pub(crate) struct RowProgram {
    program: Program,
    /// The series of each node; `None` if no dispatch has a value of it.
    series: Vec<Option<usize>>,
}

impl RowProgram {
    pub fn compile(graph: &mut Graph, nodes: &[NodeId]) -> Self {
        // A quantile is the reduction that keeps every value.
        let kept: Vec<_> =
            nodes.iter().map(|&node| graph.statistic(Statistic::Quantile(0), node)).collect();
        let program = Program::compile(graph, &kept, &[], Vec::new());
        let series = kept.iter().map(|node| match program.pooled_outputs.get(node) {
            Some(Output::Series(series)) => Some(*series),
            _ => None,
        });
        Self { series: series.collect(), program }
    }

    /// One whose `nodes` have no values.
    pub fn unknown(nodes: usize) -> Self {
        Self { program: Program::default(), series: vec![None; nodes] }
    }

    /// The source's columns with which each batch must begin.
    pub fn columns(&self) -> &[usize] {
        &self.program.columns
    }

    /// A column for each node, with NaN for what is unknown.
    pub fn run(&self, batch: &Batch) -> Vec<Vec<f64>> {
        let rows = batch.dispatches.len();
        let values = self.program.run(batch, &Vec::from_iter(0..rows), &[], None).series;
        let known = |&value: &f64| if value.is_finite() { value } else { f64::NAN };
        let column = |series: &Option<usize>| match series {
            Some(series) => values[series * rows..][..rows].iter().map(known).collect(),
            None => vec![f64::NAN; rows],
        };
        self.series.iter().map(column).collect()
    }
}
