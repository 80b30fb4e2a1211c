//! How the time of a kernel's call changed, and how much of a change noise could make.
//!
//! The measure is the ratio of mean times, since those add up to the run's. Margins are kept as
//! natural logarithms, so that swapping the runs gives the mirrored answer.

use crate::Unknown;
use crate::analysis::Timing;
use crate::engine::quantile;

/// Clocks differ this much from run to run, which no spread within a run reveals.
const LEAST_NOISE: f64 = 1.01;
/// With one call in each run, a smaller change is not called one.
const CLEAR_WITHOUT_SPREAD: f64 = 1.1;
/// From this many calls on, the most extreme tenth at each end is set aside.
const FEWEST_TO_TRIM: usize = 5;
/// Calls that take this share of the time in both runs are the work itself, not outliers.
const MOST_TIME_TRIMMED: f64 = 1.0 / 3.0;

/// What can be said of a kernel's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Longer, by more than noise.
    Slower,
    /// Shorter, by more than noise.
    Faster,
    /// Within noise.
    Same,
    /// The times are lost, or too few to tell.
    Unknown,
}

impl Outcome {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::Same => "same",
            Self::Unknown => "unknown",
        }
    }
}

/// The change in the time of a call.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    /// The mean time of a call in the base run, without outliers.
    pub base_ns: f64,
    /// The same in the new run.
    pub new_ns: f64,
    /// The factor, above 1, by which noise could move their ratio. `None` if each run has one time.
    pub noise: Option<f64>,
}

impl Change {
    pub(super) fn between(base: &Timing, new: &Timing) -> Result<Self, Unknown> {
        let is_matched = base.is_whole() && new.is_whole() && base.calls == new.calls;
        let estimate = match (&base.durations_ns[..], &new.durations_ns[..]) {
            ([], _) => return Err(Unknown::stated("the base run has no usable times")),
            (_, []) => return Err(Unknown::stated("the new run has no usable times")),
            (&[base_ns], &[new_ns]) => return Ok(Self { base_ns, new_ns, noise: None }),
            (before, after) if is_matched && before.len() == after.len() => {
                call_by_call(before, after)
            }
            (before, after) => as_groups(before, after),
        };
        let Estimate { base_ns, new_ns, margin } = estimate;
        Ok(Self { base_ns, new_ns, noise: Some(margin.exp().max(LEAST_NOISE)) })
    }

    /// The new time over the base time.
    pub fn ratio(&self) -> f64 {
        self.new_ns / self.base_ns
    }

    /// By how many percent a call takes longer.
    pub fn percent(&self) -> f64 {
        100.0 * (self.new_ns - self.base_ns) / self.base_ns
    }

    /// The noise, as the slowdown in percent that it could make.
    pub fn noise_percent(&self) -> Option<f64> {
        self.noise.map(|factor| 100.0 * (factor - 1.0))
    }

    pub(super) fn outcome(&self) -> Outcome {
        let size = self.ratio().max(self.ratio().recip());
        match (size > self.noise.unwrap_or(CLEAR_WITHOUT_SPREAD), self.noise) {
            (true, _) if self.ratio() > 1.0 => Outcome::Slower,
            (true, _) => Outcome::Faster,
            (false, None) if size > LEAST_NOISE => Outcome::Unknown,
            (false, _) => Outcome::Same,
        }
    }
}

#[derive(Clone, Copy)]
struct Estimate {
    base_ns: f64,
    new_ns: f64,
    margin: f64,
}

impl Estimate {
    /// The estimate without the extremes, unless these moved too consistently to be accidents.
    fn or_trimmed(self, trimmed: Self) -> Self {
        let gap = (self.new_ns / self.base_ns * trimmed.base_ns / trimmed.new_ns).ln().abs();
        if gap > 2.0 * self.margin { self } else { trimmed }
    }

    /// Calls share a clock state and so are not independent: however many there are, a change
    /// smaller than their scatter proves nothing.
    fn at_least(self, scatter: f64) -> Self {
        Self { margin: self.margin.max(scatter), ..self }
    }
}

/// Sets each call against the same call of the other run, so that differences of size and of
/// warm-up, which both runs share, are not taken for noise.
fn call_by_call(base: &[f64], new: &[f64]) -> Estimate {
    let mut calls: Vec<_> = base.iter().copied().zip(new.iter().copied()).collect();
    calls.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
    let estimate = |cut: usize| {
        let kept = &calls[cut..calls.len() - cut];
        let base_ns = mean(kept.iter().map(|call| call.0));
        let new_ns = mean(kept.iter().map(|call| call.1));
        let residuals = winsorized(&calls, cut).map(|(base, new)| new / new_ns - base / base_ns);
        let variance = variance_of_mean(residuals, kept.len());
        Estimate { base_ns, new_ns, margin: student(kept.len() as f64 - 1.0) * variance.sqrt() }
    };
    let cut = cut(calls.len());
    let shared_ns = |calls: &[(f64, f64)]| calls.iter().map(|call| call.0.min(call.1)).sum::<f64>();
    let kept_share = shared_ns(&calls[cut..calls.len() - cut]) / shared_ns(&calls);
    let cut = if kept_share < 1.0 - MOST_TIME_TRIMMED { 0 } else { cut };
    let ratios = calls.iter().map(|(base, new)| new / base);
    estimate(0).or_trimmed(estimate(cut)).at_least(scatter(ratios))
}

/// Yuen's comparison of trimmed means, for calls that cannot be matched one to one.
fn as_groups(base: &[f64], new: &[f64]) -> Estimate {
    let runs = [base, new].map(|times| {
        let mut times = times.to_vec();
        times.sort_by(f64::total_cmp);
        times
    });
    let estimate = |cut: fn(usize) -> usize| {
        let [base, new] = [0, 1].map(|run| Group::new(&runs[run], cut(runs[run].len())));
        let (variance, freedom) = match (base.variance, new.variance) {
            (Some(a), Some(b)) => {
                let weights = a * a / (base.kept - 1.0) + b * b / (new.kept - 1.0);
                (a + b, if weights > 0.0 { (a + b).powi(2) / weights } else { 1.0 })
            }
            // A lone call is taken to vary as the other run's calls do.
            (a, b) => {
                let kept = base.kept.max(new.kept);
                (a.or(b).unwrap_or(0.0) * (kept + 1.0), kept - 1.0)
            }
        };
        let margin = student(freedom) * variance.sqrt();
        Estimate { base_ns: base.mean_ns, new_ns: new.mean_ns, margin }
    };
    let [base, new] = [base, new].map(|times| scatter(times.iter().copied()));
    estimate(|_| 0).or_trimmed(estimate(cut)).at_least(base.hypot(new))
}

/// The calls of one run, without `cut` at each end.
struct Group {
    kept: f64,
    mean_ns: f64,
    /// Of the mean, relative to it; `None` for one call.
    variance: Option<f64>,
}

impl Group {
    fn new(sorted: &[f64], cut: usize) -> Self {
        let kept = &sorted[cut..sorted.len() - cut];
        let mean_ns = mean(kept.iter().copied());
        let relative = winsorized(sorted, cut).map(|ns| ns / mean_ns);
        let variance = (kept.len() > 1).then(|| variance_of_mean(relative, kept.len()));
        Self { kept: kept.len() as f64, mean_ns, variance }
    }
}

fn cut(calls: usize) -> usize {
    if calls < FEWEST_TO_TRIM { 0 } else { (calls / 10).max(1) }
}

/// The items, with the `cut` at each end replaced by the nearest that is kept.
fn winsorized<T: Copy>(sorted: &[T], cut: usize) -> impl ExactSizeIterator<Item = T> + Clone {
    (0..sorted.len()).map(move |index| sorted[index.clamp(cut, sorted.len() - 1 - cut)])
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

fn variance_of_mean(winsorized: impl ExactSizeIterator<Item = f64> + Clone, kept: usize) -> f64 {
    let centre = mean(winsorized.clone());
    winsorized.map(|value| (value - centre).powi(2)).sum::<f64>() / (kept * (kept - 1)) as f64
}

/// The median absolute deviation of the logarithms.
fn scatter(values: impl Iterator<Item = f64>) -> f64 {
    let mut logarithms: Vec<_> = values.map(f64::ln).collect();
    let centre = quantile(&logarithms, 0.5).unwrap_or(0.0);
    logarithms.iter_mut().for_each(|value| *value = (*value - centre).abs());
    quantile(&logarithms, 0.5).unwrap_or(0.0)
}

/// The 95th percentile of Student's distribution, to within 1% at whole degrees of freedom.
fn student(freedom: f64) -> f64 {
    match freedom {
        ..2.0 => 6.314,
        ..3.0 => 2.920,
        _ => 1.645 + 1.52 / freedom + 1.7 / freedom.powi(2),
    }
}
