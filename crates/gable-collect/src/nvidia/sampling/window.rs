//! Consecutive samples, and the work that ran during them.

use gable_wire::records::CounterWindow;

use super::signals::{DRAM_READ, DRAM_WRITE, ISSUE, OCCUPANCY, Readings, SIGNALS, TENSOR};

/// How far two processes' translations of the GPU's clock may drift apart between two windows.
pub(super) const DRIFT_NS: i64 = 100_000;

/// What the counters gained in one interval.
pub(super) struct Sample {
    pub start_ns: u64,
    pub end_ns: u64,
    /// Zero for a signal that the chip lacks.
    pub rates: Readings,
}

impl Sample {
    pub fn duration_ns(&self) -> f64 {
        (self.end_ns - self.start_ns) as f64
    }
}

/// A kernel, a copy or a fill.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start_ns: u64,
    pub end_ns: u64,
    /// Which work is like it.
    pub class: usize,
}

pub(super) struct Window {
    /// At least one, in order.
    pub samples: Vec<Sample>,
    /// Which of the signals it has.
    pub has: [bool; SIGNALS.len()],
    /// The work in it and near it.
    pub spans: Vec<Span>,
    /// What to add to the times of that work. Each process translates the GPU's clock for itself.
    pub offset_ns: i64,
}

impl Window {
    /// Leaves out samples that are damaged, and gives `None` if no other is left.
    pub fn read(record: &CounterWindow) -> Option<Self> {
        let place = |name: &String| SIGNALS.iter().position(|signal| signal.name == name);
        let places = Vec::from_iter(record.signals.iter().map(place));
        let rows = record.rates.chunks_exact(places.len().max(1));
        let mut samples: Vec<Sample> = Vec::new();
        for (&[start_ns, end_ns], row) in record.spans_ns.iter().zip(rows) {
            let is_in_order = samples.last().map_or(0, |last| last.end_ns) <= start_ns;
            let is_sound = row.iter().all(|rate| (0.0..f32::INFINITY).contains(rate));
            if is_in_order && is_sound && start_ns < end_ns {
                let mut rates = Readings::default();
                for (place, &rate) in places.iter().zip(row) {
                    place.inspect(|&place| rates[place] = rate.into());
                }
                samples.push(Sample { start_ns, end_ns, rates });
            }
        }
        let has = std::array::from_fn(|signal| places.contains(&Some(signal)));
        (!samples.is_empty()).then_some(Self { samples, has, spans: Vec::new(), offset_ns: 0 })
    }

    pub fn start_ns(&self) -> u64 {
        self.samples[0].start_ns
    }

    pub fn end_ns(&self) -> u64 {
        self.samples[self.samples.len() - 1].end_ns
    }

    pub fn mean(&self, signal: usize) -> f64 {
        let amounts = self.samples.iter().map(|it| it.rates[signal] * it.duration_ns());
        amounts.sum::<f64>() / self.samples.iter().map(Sample::duration_ns).sum::<f64>()
    }

    /// The name, the unit and the mean of what the timeline shows of it.
    pub fn tracks(&self) -> Vec<(&'static str, &'static str, f64)> {
        let tracks = [
            ("DRAM reads", "GB/s", DRAM_READ),
            ("DRAM writes", "GB/s", DRAM_WRITE),
            ("instruction issue", "%", ISSUE),
            ("tensor pipes", "%", TENSOR),
            ("occupancy", "%", OCCUPANCY),
        ];
        let known = tracks.into_iter().filter(|&(.., signal)| self.has[signal]);
        known.map(|(name, unit, signal)| (name, unit, self.mean(signal))).collect()
    }

    /// Gives `visit` each sample's place, each span in it, and how long that ran there. Spans are
    /// moved by `offset_ns`, and reach `margin_ns` further at both ends.
    pub fn overlaps(
        &self,
        offset_ns: i64,
        margin_ns: i64,
        mut visit: impl FnMut(usize, &Span, f64),
    ) {
        for span in &self.spans {
            let start_ns = span.start_ns.saturating_add_signed(offset_ns - margin_ns);
            let end_ns = span.end_ns.saturating_add_signed(offset_ns + margin_ns);
            let first = self.samples.partition_point(|sample| sample.end_ns <= start_ns);
            let later = self.samples.iter().enumerate().skip(first);
            for (place, sample) in later.take_while(|(_, sample)| sample.start_ns < end_ns) {
                let inside_ns =
                    end_ns.min(sample.end_ns).saturating_sub(start_ns.max(sample.start_ns));
                if inside_ns > 0 {
                    visit(place, span, inside_ns as f64);
                }
            }
        }
    }

    /// For each sample, how long some work ran in it, counted twice where two ran at once.
    pub fn coverage_ns(&self, margin_ns: i64) -> Vec<f64> {
        let mut covered_ns = vec![0.0; self.samples.len()];
        self.overlaps(self.offset_ns, margin_ns, |place, _, ns| covered_ns[place] += ns);
        covered_ns
    }
}

/// Keeps the first stretch of samples whose kernels were recorded, and gives whether there is one.
/// `switches` are the times at which recording stopped and began, in order.
pub(in crate::nvidia) fn cut_to_recorded(
    record: &mut CounterWindow,
    switches: &[(u64, bool)],
) -> bool {
    let is_recorded = |&[start_ns, end_ns]: &[u64; 2]| {
        let before = |time_ns: u64| switches.partition_point(|&(at_ns, _)| at_ns < time_ns);
        let first = before(start_ns.saturating_add_signed(-DRIFT_NS));
        first == before(end_ns.saturating_add_signed(DRIFT_NS))
            && switches[..first].last().is_none_or(|&(_, is_on)| is_on)
    };
    let skipped = record.spans_ns.iter().take_while(|span| !is_recorded(span)).count();
    record.spans_ns.drain(..skipped);
    record.rates.drain(..record.rates.len().min(skipped * record.signals.len()));
    let kept = record.spans_ns.iter().take_while(|span| is_recorded(span)).count();
    record.spans_ns.truncate(kept);
    kept > 0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(gable_testkit::seeded(128))]

        #[test]
        fn a_damaged_record_gives_only_sound_samples_in_order(
            signals in prop::collection::vec("busy_share|issue_share|other", 0..4),
            spans_ns in prop::collection::vec([0..40u64, 0..40u64], 0..12),
            rates in prop::collection::vec(prop::num::f32::ANY, 0..30),
        ) {
            let record = CounterWindow { gpu: [0; 16], signals, spans_ns, rates };
            let Some(window) = Window::read(&record) else { return Ok(()) };
            prop_assert!(window.samples.is_sorted_by(|first, second| first.end_ns <= second.start_ns));
            prop_assert!((0..SIGNALS.len()).all(|signal| window.mean(signal) >= 0.0));
        }
    }
}
