//! What the experiments say that faster code would gain.

use std::collections::BTreeMap;

use gable_collect::causal::Run;

use crate::document::{Cell, ColumnKind, Document, Style};

/// The virtual time for one pass of a progress point, in each experiment of one sort.
#[derive(Default)]
struct Periods(Vec<f64>);

impl Periods {
    fn mean(&self) -> f64 {
        self.0.iter().sum::<f64>() / self.0.len() as f64
    }

    /// The square of the mean's standard error, as a share of the mean. One value has none.
    fn relative_variance(&self) -> Option<f64> {
        let count = self.0.len() as f64;
        let mean = self.mean();
        let squares: f64 = self.0.iter().map(|period| (period / mean - 1.0).powi(2)).sum();
        (self.0.len() > 1).then(|| squares / (count - 1.0) / count)
    }
}

/// The experiments of some runs, by progress point.
#[derive(Default)]
pub struct Predictions(BTreeMap<String, OfPoint>);

#[derive(Default)]
struct OfPoint {
    /// With no speedup, it makes no difference which candidate was selected.
    baseline: Periods,
    faster: BTreeMap<(String, u8), Periods>,
}

impl Predictions {
    /// Takes in a run.
    pub fn add(&mut self, run: &Run) {
        for experiment in &run.experiments {
            let passes = &experiment.points[experiment.leader];
            let point = self.0.entry(passes.name.clone()).or_default();
            let name = &run.candidates[experiment.candidate].0.name;
            let periods = match experiment.percent {
                0 => &mut point.baseline,
                percent => point.faster.entry((name.clone(), percent)).or_default(),
            };
            periods.0.push(experiment.virtual_ns as f64 / passes.finished() as f64);
        }
    }

    /// A table for each point.
    pub fn document(&self) -> Document {
        let mut document = Document::default();
        for (name, OfPoint { baseline, faster }) in &self.0 {
            document.heading(2, format!("Time to reach {name}"));
            if baseline.0.is_empty() || faster.is_empty() {
                let advice = "A prediction needs experiments with a speedup of 0 and with another. Run it more often.";
                document.paragraph(Style::Plain, advice);
                continue;
            }
            let row = |((code, percent), periods): (&(String, u8), &Periods)| {
                let ratio = periods.mean() / baseline.mean();
                let variances = periods.relative_variance().zip(baseline.relative_variance());
                let error = variances.map(|(one, other)| 100.0 * ratio * (one + other).sqrt());
                vec![
                    Cell::text(code),
                    Cell::text(format!("{percent}%")),
                    Cell::text(format!("{:.1}%", 100.0 * (1.0 - ratio))),
                    Cell::text(error.map_or("n/a".into(), |error| format!("{error:.1}"))),
                    Cell::text(periods.0.len()),
                ]
            };
            let numbers = ["Its time cut by", "Saves", "Std. error", "Experiments"];
            let mut columns = vec![ColumnKind::Text.titled("Code")];
            columns.extend(numbers.map(|title| ColumnKind::Number.titled(title)));
            document.table(columns, faster.iter().map(row));
        }
        document
    }
}
