//! The kernels of two runs, paired.

use super::change::{Change, Outcome};
use super::pairing;
use crate::analysis::Kernel;
use crate::{Unknown, Value};

/// The kernels of two runs, paired.
#[derive(Debug)]
pub struct Comparison<'a> {
    /// Those in both runs, the largest change of total time first.
    pub pairs: Vec<Pair<'a>>,
    /// Those only in the new run, in the order given.
    pub added: Vec<&'a Kernel>,
    /// Those only in the base run, in the order given.
    pub vanished: Vec<&'a Kernel>,
}

/// The time of all kernels. It is unknown in a run that lost any time.
#[derive(Clone, Debug, PartialEq)]
pub struct Totals {
    /// In the base run.
    pub base_ns: Value,
    /// In the new run.
    pub new_ns: Value,
}

/// One kernel in two runs.
#[derive(Debug)]
pub struct Pair<'a> {
    /// In the base run.
    pub base: &'a Kernel,
    /// In the new run.
    pub new: &'a Kernel,
    /// How the time of a call changed.
    pub change: Result<Change, Unknown>,
}

impl<'a> Comparison<'a> {
    /// Pairs kernels by name.
    pub fn by_name(base: &[&'a Kernel], new: &[&'a Kernel]) -> Self {
        let names = |kernels: &[&'a Kernel]| kernels.iter().map(|kernel| &*kernel.name).collect();
        let base_names: Vec<&str> = names(base);
        let new_names: Vec<&str> = names(new);
        let partners = pairing::partners(&base_names, &new_names);
        let mut unpaired: Vec<_> = new.iter().copied().map(Some).collect();
        let mut pairs = Vec::new();
        let mut vanished = Vec::new();
        for (kernel, partner) in base.iter().zip(partners) {
            match partner.and_then(|index| unpaired[index].take()) {
                Some(partner) => pairs.push(Pair::new(kernel, partner)),
                None => vanished.push(*kernel),
            }
        }
        let size = |pair: &Pair| pair.total_change_ns().map_or(0.0, f64::abs);
        pairs.sort_by(|a, b| size(b).total_cmp(&size(a)));
        Self { pairs, added: unpaired.into_iter().flatten().collect(), vanished }
    }

    /// Two kernels, whatever their names.
    pub fn of_pair(base: &'a Kernel, new: &'a Kernel) -> Self {
        Self { pairs: vec![Pair::new(base, new)], added: Vec::new(), vanished: Vec::new() }
    }

    /// The time of all kernels in each run.
    pub fn totals(&self) -> Totals {
        let base = self.pairs.iter().map(|pair| pair.base).chain(self.vanished.iter().copied());
        let new = self.pairs.iter().map(|pair| pair.new).chain(self.added.iter().copied());
        Totals { base_ns: base.map(whole_total_ns).sum(), new_ns: new.map(whole_total_ns).sum() }
    }
}

impl<'a> Pair<'a> {
    fn new(base: &'a Kernel, new: &'a Kernel) -> Self {
        Self { base, new, change: Change::between(&base.timing, &new.timing) }
    }

    /// What can be said of its time.
    pub fn outcome(&self) -> Outcome {
        self.change.as_ref().map_or(Outcome::Unknown, Change::outcome)
    }

    /// How much longer all its calls take together.
    pub fn total_change_ns(&self) -> Value {
        Ok(whole_total_ns(self.new)? - whole_total_ns(self.base)?)
    }
}

/// A sum that lacks some calls would pass for a change.
pub fn whole_total_ns(kernel: &Kernel) -> Value {
    let total = kernel.timing.total_ns.clone()?;
    if kernel.timing.is_whole() { Ok(total) } else { Err(Unknown::stated("some times were lost")) }
}

/// The change from `base` to `new`, in percent of `base`.
pub fn percent_change(base: &Value, new: &Value) -> Value {
    match (base.clone()?, new.clone()?) {
        // Sums in another order differ in their last digits.
        (base, new) if (new - base).abs() <= 1e-12 * base.abs() => Ok(0.0),
        (0.0, _) => Err(Unknown::stated("the base is zero")),
        (base, new) => Ok(100.0 * (new - base) / base.abs()),
    }
}
