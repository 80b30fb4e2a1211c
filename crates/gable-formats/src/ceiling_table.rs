//! Writes `roofline.csv`: the peaks measured on one device, under rocprof-compute's column names.

use std::io::{self, Write};

use gable_model::CsvRow;

use serde::{Deserialize, Serialize};

/// The file's name in a workload directory.
pub const FILE_NAME: &str = "roofline.csv";

/// What the samples of one benchmark reached, in GB/s or G(FL)OP/s.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ceiling {
    /// Its column, such as `HBMBw` or `FP32Flops`. Formulas read it as `$ceiling.NAME`.
    pub name: String,
    /// The fastest sample, which is the roof: whatever disturbs a sample only slows it.
    pub best: f64,
    /// The middle sample.
    pub median: f64,
    /// The slowest sample.
    pub worst: f64,
}

impl Ceiling {
    /// Summarises rates. Gives `None` if none of them is a positive number.
    pub fn of_samples(name: &str, rates: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut rates = Vec::from_iter(rates.into_iter().filter(|r| r.is_finite() && *r > 0.0));
        rates.sort_by(f64::total_cmp);
        let &worst = rates.first()?;
        let &best = rates.last()?;
        Some(Self { name: name.to_owned(), best, median: rates[(rates.len() - 1) / 2], worst })
    }
}

/// Writes one row. `Low` and `High` are the slowest and the fastest sample.
pub fn write(mut output: impl Write, device: u32, ceilings: &[Ceiling]) -> io::Result<()> {
    let mut header = CsvRow::default();
    let mut row = CsvRow::default();
    header.bare("device");
    row.number(device);
    for Ceiling { name, best, worst, .. } in ceilings {
        for (suffix, rate) in [("", best), ("Low", worst), ("High", best)] {
            header.bare(&format!("{name}{suffix}"));
            row.bare(&(*rate as f32).to_string());
        }
    }
    header.emit(|text| output.write_all(text))?;
    row.emit(|text| output.write_all(text))?;
    output.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_sample_is_the_roof_and_a_failed_one_is_not_zero() {
        assert_eq!(Ceiling::of_samples("L2Bw", [0.0, f64::NAN, f64::INFINITY]), None);
        let ceiling = Ceiling::of_samples("HBMBw", [2.5, 0.0, 3100.25, 7.0]).unwrap();
        assert_eq!(ceiling.median, 7.0);
        let mut text = Vec::new();
        write(&mut text, 3, &[ceiling]).unwrap();
        assert_eq!(text, b"device,HBMBw,HBMBwLow,HBMBwHigh\n3,3100.25,2.5,3100.25\n");
    }
}
