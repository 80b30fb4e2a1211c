//! Two runs above their kernels: by step, by operator and by module.

use super::comparison::{Comparison, Pair};
use crate::analysis::{Kernel, timed_kernels};
use crate::timeline::{Breakdown, NamedTimes, Part, Parts, Unit, each_step};

/// What the rows of a comparison are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// The step as a whole, which is one row.
    Step,
    /// Its parts, by their [keys](Part::key).
    Parts,
    /// The framework's operators.
    Operators,
    /// Its modules.
    Modules,
}

/// The rows of the base and of the new run at each [`Level`]. Each is timed as a kernel is.
pub struct Levels {
    rows: [[Vec<Kernel>; 4]; 2],
    unit: Unit,
    has_gpu: [bool; 2],
}

/// The same, paired.
pub struct ComparedLevels<'a> {
    comparisons: [Comparison<'a>; 4],
    /// What stands for a call of an operator or a module.
    pub unit: Unit,
    /// For the base and the new run, whether the times are those of kernels, and not of the host.
    pub has_gpu: [bool; 2],
}

fn rows(run: &Breakdown, unit: Unit) -> [Vec<Kernel>; 4] {
    let row = |name: &str, ns: &dyn Fn(&Parts) -> u64| {
        let times = each_step(run.steps.iter().map(ns), run.steps.len());
        (!times.is_empty()).then(|| (name.into(), times))
    };
    let step = NamedTimes::from_iter(row("step", &Parts::total_ns));
    let parts = Part::ALL.into_iter().filter_map(|part| row(part.key(), &|parts| parts[part]));
    let [operators, modules] = run.times(unit);
    [step, parts.collect(), operators, modules].map(timed_kernels)
}

impl Levels {
    /// A level that one of the runs lacks is left empty.
    pub fn new(base: &Breakdown, new: &Breakdown) -> Self {
        let unit = base.unit(new);
        let mut rows = [base, new].map(|run| rows(run, unit));
        let [of_base, of_new] = &mut rows;
        for (base, new) in of_base.iter_mut().zip(of_new) {
            if base.is_empty() || new.is_empty() {
                base.clear();
                new.clear();
            }
        }
        Self { rows, unit, has_gpu: [base.has_gpu, new.has_gpu] }
    }

    /// Pairs the rows by name.
    pub fn compare(&self) -> ComparedLevels<'_> {
        let comparisons = std::array::from_fn(|level| {
            let [base, new] = self.rows.each_ref().map(|rows| Vec::from_iter(&rows[level]));
            let mut comparison = Comparison::by_name(&base, &new);
            if self.unit == Unit::Step {
                // The runs may have other numbers of steps, so their totals say nothing.
                let size = |pair: &Pair<'_>| {
                    pair.change.as_ref().map_or(0.0, |it| (it.new_ns - it.base_ns).abs())
                };
                comparison.pairs.sort_by(|a, b| size(b).total_cmp(&size(a)));
            }
            comparison
        });
        ComparedLevels { comparisons, unit: self.unit, has_gpu: self.has_gpu }
    }
}

impl<'a> ComparedLevels<'a> {
    /// The rows at one level.
    pub fn of(&self, level: Level) -> &Comparison<'a> {
        &self.comparisons[level as usize]
    }
}
