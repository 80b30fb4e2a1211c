//! The results of experiments in Coz's format, and in rocprofiler-systems's JSON.

use std::fmt::Write;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Context;
use gable_collect::causal::{Candidate, Experiment, Passes, Run, Unit};
use gable_wire::causal::PERIOD_NS;
use serde_json::{Value, json};

use crate::error::Result;
use crate::files;

const RECORDS: &str = "/rocprofsys/causal/records";

/// The two files, which each run adds to.
pub struct Files {
    stem: PathBuf,
    text: String,
    json: Value,
}

fn earlier(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

impl Files {
    /// Those at `stem`, with `.coz` and `.json` added. With `reset`, what they hold is dropped.
    pub fn open(stem: PathBuf, reset: bool) -> Result<Self> {
        let json = json!({"rocprofsys": {"causal": {"records": []}}});
        let mut files = Self { stem, text: String::new(), json };
        if reset {
            return Ok(files);
        }
        files.text = earlier(&files.coz_path())?.unwrap_or_default();
        let path = files.stem.with_added_extension("json");
        if let Some(text) = earlier(&path)? {
            let has_records = |json: &Value| json.pointer(RECORDS).is_some_and(Value::is_array);
            files.json = text.parse().ok().filter(has_records).with_context(|| {
                format!(
                    "{} holds no experiments to add to; pass --reset to replace it",
                    path.display()
                )
            })?;
        }
        Ok(files)
    }

    /// The one that Coz's viewer opens.
    pub fn coz_path(&self) -> PathBuf {
        self.stem.with_added_extension("coz")
    }

    /// Writes both, with one more run.
    pub fn add(&mut self, run: &Run, unit: Unit) -> Result<()> {
        write_coz(&mut self.text, run)?;
        if let Some(Value::Array(records)) = self.json.pointer_mut(RECORDS) {
            records.push(record(run, unit));
        }
        files::write(&self.coz_path(), self.text.as_bytes(), true)?;
        let json = serde_json::to_vec(&self.json)?;
        files::write(&self.stem.with_added_extension("json"), &json, true)
    }
}

fn sampled(run: &Run) -> impl Iterator<Item = &(Candidate, u64)> {
    run.candidates.iter().filter(|(_, samples)| *samples > 0)
}

fn is_latency(passes: &Passes) -> bool {
    passes.arrivals + passes.departures > 0
}

fn write_coz(text: &mut String, run: &Run) -> std::fmt::Result {
    // The format has no way to escape its separators.
    let field = |name: &str| name.replace(char::is_control, " ");
    writeln!(text, "startup\ttime={}", run.start_ns)?;
    for experiment in &run.experiments {
        writeln!(
            text,
            "experiment\tselected={}\tspeedup={:.2}\tduration={}\tselected-samples={}",
            field(&run.candidates[experiment.candidate].0.name),
            f64::from(experiment.percent) / 100.0,
            experiment.virtual_ns,
            experiment.samples
        )?;
        for passes @ Passes { name, visits, arrivals, departures, open, .. } in &experiment.points {
            let name = field(name);
            if *visits > 0 {
                writeln!(text, "throughput-point\tname={name}\tdelta={visits}")?;
            }
            if is_latency(passes) {
                let counts = format!("arrivals={arrivals}\tdepartures={departures}");
                writeln!(text, "latency-point\tname={name}\t{counts}\tdifference={open}")?;
            }
        }
    }
    writeln!(text, "runtime\ttime={}", run.outcome.elapsed.as_nanos())?;
    sampled(run).try_for_each(|(candidate, count)| {
        writeln!(text, "samples\tlocation={}\tcount={count}", field(&candidate.name))
    })
}

fn record(run: &Run, unit: Unit) -> Value {
    let info = |Candidate { frame, address, .. }: &Candidate| {
        let file = frame.file.as_deref().unwrap_or_default();
        let line = frame.line.unwrap_or(0);
        let name = &frame.function;
        json!({"address": address, "file": file, "line": line, "func": name, "dfunc": name})
    };
    let point = |passes: &Passes| {
        let Passes { name, hash, visits, arrivals, departures, .. } = passes;
        json!({"hash": hash, "name": name, "delta": visits, "arrival": arrivals, "departure": departures})
    };
    let experiment = |(experiment, index): (&Experiment, u64)| {
        let candidate = &run.candidates[experiment.candidate].0;
        let points = experiment.points.iter().filter(|it| it.visits > 0 || is_latency(it));
        json!({
            "index": index,
            "virtual_speedup": experiment.percent,
            "sampling_period": PERIOD_NS,
            "start_time": experiment.start_ns,
            "end_time": experiment.end_ns,
            "experiment_time": experiment.end_ns - experiment.start_ns,
            "duration": experiment.virtual_ns,
            "selected": experiment.samples,
            "total_delay": experiment.delay_ns,
            "selection": {
                "address": candidate.address,
                "symbol_address": if unit == Unit::Function { candidate.address } else { 0 },
                "info": info(candidate),
            },
            "progress_points": Vec::from_iter(points.map(point)),
        })
    };
    let sample = |(candidate, count): &(Candidate, u64)| json!({"count": count, "location": candidate.name, "info": info(candidate)});
    json!({
        "startup_time": run.start_ns,
        "runtime": run.outcome.elapsed.as_nanos() as u64,
        "experiments": Vec::from_iter(run.experiments.iter().zip(1..).map(experiment)),
        "samples": Vec::from_iter(sampled(run).map(sample)),
    })
}
