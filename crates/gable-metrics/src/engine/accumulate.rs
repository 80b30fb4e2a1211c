//! Running totals over dispatches, which batches fill independently and which then merge.

use super::value::{Unknown, Value, finite};
use crate::formula::Statistic;

/// Independent partial results, which let the compiler use vector instructions.
const LANES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Sum,
    Ratio,
    Extent,
    Deviation,
}

impl Kind {
    /// What a statistic is computed from; `None` if it needs every value.
    pub fn behind(statistic: Statistic) -> Option<Self> {
        match statistic {
            Statistic::Sum | Statistic::Count | Statistic::Mean => Some(Self::Sum),
            Statistic::Min | Statistic::Max => Some(Self::Extent),
            Statistic::StdDev => Some(Self::Deviation),
            Statistic::Quantile(_) => None,
        }
    }
}

/// The state of one reduction. What the two numbers hold depends on its [`Kind`]: the sum; the
/// sums of numerator and divisor; the least and greatest; the mean and the squared deviations.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Accumulator {
    count: f64,
    first: f64,
    second: f64,
}

impl Accumulator {
    /// Reduces some dispatches, leaving out those without a value. Only `Ratio` reads `divisors`.
    pub fn of(kind: Kind, values: &[f64], divisors: &[f64]) -> Self {
        match kind {
            Kind::Sum => Self::sums(values, values),
            Kind::Ratio => Self::sums(values, divisors),
            Kind::Extent => {
                // Comparisons pass over NaN, and unlike `f64::min` they are one instruction.
                let first =
                    fold_lanes(
                        values,
                        f64::INFINITY,
                        |least, value| if value < least { value } else { least },
                    );
                let second =
                    fold_lanes(
                        values,
                        f64::NEG_INFINITY,
                        |most, value| if value > most { value } else { most },
                    );
                Self { count: if first <= second { 1.0 } else { 0.0 }, first, second }
            }
            Kind::Deviation => {
                let Self { count, first: sum, .. } = Self::sums(values, values);
                let known = values.iter().filter(|value| value.is_finite());
                Self {
                    count,
                    first: sum / count,
                    second: known.map(|value| (value - sum / count).powi(2)).sum(),
                }
            }
        }
    }

    /// Like [`Self::of`], with each dispatch taken as often as its weight says.
    pub fn weighted(kind: Kind, values: &[f64], divisors: &[f64], weights: &[f64]) -> Self {
        let mut total = Self::default();
        let mut start = 0;
        for equal in weights.chunk_by(|first, second| first == second) {
            let rows = start..start + equal.len();
            let Self { count, first, second } =
                Self::of(kind, &values[rows.clone()], &divisors[rows]);
            let weight = equal[0];
            let (first, second) = match kind {
                Kind::Sum | Kind::Ratio => (first * weight, second * weight),
                Kind::Extent => (first, second),
                Kind::Deviation => (first, second * weight),
            };
            total.merge(kind, Self { count: count * weight, first, second });
            start += equal.len();
        }
        total
    }

    fn sums(values: &[f64], divisors: &[f64]) -> Self {
        let sum = |values| fold_lanes(values, 0.0, |sum, value| sum + value);
        let first = sum(values);
        let second = if std::ptr::eq(values, divisors) { first } else { sum(divisors) };
        if first.is_finite() && second.is_finite() {
            return Self { count: values.len() as f64, first, second };
        }
        let known = values
            .iter()
            .zip(divisors)
            .filter(|(value, divisor)| value.is_finite() && divisor.is_finite());
        known.fold(Self::default(), |sums, (value, divisor)| Self {
            count: sums.count + 1.0,
            first: sums.first + value,
            second: sums.second + divisor,
        })
    }

    pub fn merge(&mut self, kind: Kind, other: Self) {
        if other.count == 0.0 {
            return;
        }
        if self.count == 0.0 {
            *self = other;
            return;
        }
        let count = self.count + other.count;
        let (first, second) = match kind {
            Kind::Sum | Kind::Ratio => (self.first + other.first, self.second + other.second),
            Kind::Extent => (self.first.min(other.first), self.second.max(other.second)),
            Kind::Deviation => {
                let shift = other.first - self.first;
                let between = shift * shift * self.count * other.count / count;
                (self.first + shift * other.count / count, self.second + other.second + between)
            }
        };
        *self = Self { count, first, second };
    }

    /// The statistic, or for `None` the ratio.
    pub fn value(self, statistic: Option<Statistic>) -> Value {
        match statistic {
            Some(Statistic::Count) => Ok(self.count),
            _ if self.count == 0.0 => Err(Unknown::NoDispatch),
            None => finite(self.first / self.second),
            Some(Statistic::Sum | Statistic::Min) => finite(self.first),
            Some(Statistic::Max) => finite(self.second),
            Some(Statistic::Mean) => finite(self.first / self.count),
            Some(Statistic::StdDev) => finite((self.second / (self.count - 1.0).max(1.0)).sqrt()),
            Some(Statistic::Quantile(_)) => Err(Unknown::NoDispatch),
        }
    }
}

fn fold_lanes(values: &[f64], start: f64, combine: impl Fn(f64, f64) -> f64) -> f64 {
    let (chunks, rest) = values.as_chunks::<LANES>();
    let mut lanes = [start; LANES];
    for chunk in chunks {
        lanes = std::array::from_fn(|lane| combine(lanes[lane], chunk[lane]));
    }
    lanes.iter().chain(rest).fold(start, |result, value| combine(result, *value))
}
