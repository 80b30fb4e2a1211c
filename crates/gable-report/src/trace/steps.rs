//! Where a step's time goes, and the fixes by what they would gain.

use std::cmp::Reverse;

use gable_metrics::analysis::{Analysis, Kernel, KernelResults, Verdict};
use gable_metrics::timeline::{
    Launcher, Loss, OperatorGroup, Part, Parts, Problem, ProcessSummary, Source, StepBasis,
    StepKind, Steps, Summary,
};
use gable_model::module_pattern;
use serde_json::{Map, Value, json};

use super::operators::{modules, place};
use crate::ColumnKind::{Number, Text};
use crate::analysis::verdict_title;
use crate::cells::time;
use crate::names::{short, tensor_dims};
use crate::numbers::{counted, duration, percent};
use crate::{Cell, Document, Style};

/// How many fixes are listed.
pub(crate) const LISTED: usize = 6;
/// A part, or a kernel's fix, is shown from this share of a step.
pub(crate) const NOTABLE_SHARE: f64 = 0.01;
/// A good kernel reaches this share of its roof. One without a known fault is listed if that would
/// make it this many times faster.
const GOOD_SHARE: f64 = 0.85;
const NOTABLE_SPEEDUP: f64 = 1.4;

/// What a part is called.
pub(crate) fn part_name(part: Part) -> &'static str {
    match part {
        Part::DataLoader => "waiting for data",
        Part::Compilation => "compiling",
        Part::GarbageCollection => "collecting garbage",
        Part::Allocation => "allocating",
        Part::Host => "other work of the host",
        Part::Launching => "launching",
        Part::Synchronization => "synchronising",
        Part::PageableCopies => "pageable copies",
        Part::Copies => "copies",
        Part::Operators => "operators",
        Part::Kernels => "kernels",
        Part::Communication => "communication not hidden",
        Part::Gable => "gable's own",
    }
}

/// What scripts know a loss by, its title, and what it is with what to do.
pub(super) fn describe(loss: &Loss) -> (&'static str, &'static str, String) {
    let operator = loss.operator.as_deref().map(|name| match name {
        "aten::_local_scalar_dense" => "Reading a value, as .item() does,",
        "aten::copy_" => "A copy that blocks",
        name => name,
    });
    match loss.part {
        Part::DataLoader if loss.has_workers => {
            let text = "The data loader's workers cannot keep up. Make a batch quicker, or use more of them.";
            ("data_loader", "Waiting for data", text.into())
        }
        Part::DataLoader => {
            let text =
                "The step waits while its batch is made. Make that quicker, or set num_workers.";
            ("data_loader", "Waiting for data", text.into())
        }
        Part::Synchronization => {
            let what = operator.unwrap_or("The host");
            let text = format!(
                "{what} waits for the GPU, which then runs dry. Do it seldom, or a step later."
            );
            ("synchronization", "Needless synchronisation", text)
        }
        Part::PageableCopies => {
            let text =
                "A copy from pageable memory holds up both sides. Use pin_memory and non_blocking.";
            ("pageable_copies", "Pageable copies", text.into())
        }
        Part::Allocation => {
            let text = "Memory is allocated and freed in the steps. Keep shapes steady, and do not empty the cache.";
            ("allocations", "Allocations", text.into())
        }
        Part::GarbageCollection => {
            let text = "Python stops to collect garbage. Call gc.freeze() after setting up, or make fewer cycles.";
            ("garbage_collection", "Garbage collection", text.into())
        }
        Part::Compilation => {
            let text = "Later steps compile again. Keep shapes and constants steady, or mark them dynamic.";
            ("recompilation", "Recompilation", text.into())
        }
        Part::Communication => {
            let text =
                format!("No kernel hides this communication. {}", super::communication::ADVICE);
            ("communication", "Communication", text)
        }
        Part::Launching => {
            let advice = match loss.launcher {
                Launcher::Program => "Use a graph, or fewer and larger kernels.",
                Launcher::Operators => "Use a CUDA graph, torch.compile or a larger batch.",
                Launcher::Compiled => {
                    "Compile with mode=\"reduce-overhead\", or use a larger batch."
                }
                Launcher::Graphs => {
                    "Put more work in each graph, and wait for its results less often."
                }
            };
            ("launch_bound", "Launch-bound", format!("The GPU waits for launches. {advice}"))
        }
        _ => {
            let text = "The GPU is idle while the host does other work. Move that out of the step, or overlap it.";
            ("long_gaps", "Long gaps", text.into())
        }
    }
}

/// Such as `train.py:37, slow in tokenize (data.py:14)`.
pub(super) fn whereabouts(loss: &Loss) -> String {
    let slow_in = loss.slow_in.as_ref().map(|(source, share)| {
        format!(
            "{} of a batch's time is in {} ({})",
            percent(100.0 * share),
            source.function,
            place(source)
        )
    });
    Vec::from_iter(loss.source.as_ref().map(place).into_iter().chain(slow_in)).join("; ")
}

pub(crate) struct Fix {
    pub gain_ns: f64,
    pub what: String,
    pub whereabouts: String,
    pub source: Option<Source>,
    pub subject: FixSubject,
}

#[derive(Clone, Copy)]
pub(crate) enum FixSubject {
    /// By its place in the summary.
    Finding(usize),
    /// By its rank.
    Kernel(usize),
}

/// The first process that has steps: in a job, the lowest rank.
pub(crate) fn leading(summary: &Summary) -> Option<(&ProcessSummary, &Steps)> {
    summary.processes.iter().find_map(|process| Some((process, process.steps.as_deref()?)))
}

/// The steps and the fixes, or nothing if there are no steps. With an analysis, kernels have fixes too.
pub fn document(summary: &Summary, analysis: Option<&Analysis>) -> Document {
    let mut document = Document::default();
    let Some((process, steps)) = leading(summary) else { return document };
    document.heading(2, title(summary, process));
    document.paragraph(Style::Plain, headline(steps));
    document.paragraph(Style::Strong, parts_text(&steps.typical));
    slow_steps(steps).into_iter().for_each(|text| document.paragraph(Style::Plain, text));

    let fixes = fixes(summary, analysis);
    if !fixes.is_empty() {
        let columns = [
            Number.titled("#"),
            Number.titled("Est. gain"),
            Text.titled("Fix"),
            Text.titled("Where"),
        ];
        let row = |(fix, number): (Fix, usize)| {
            vec![
                Cell::text(number),
                time(fix.gain_ns),
                Cell::text(fix.what),
                Cell::text(fix.whereabouts),
            ]
        };
        document.table(columns, fixes.into_iter().zip(1..).take(LISTED).map(row));
    }
    document
}

/// What would shorten a step, the greatest gain first.
pub(crate) fn fixes(summary: &Summary, analysis: Option<&Analysis>) -> Vec<Fix> {
    let Some((process, steps)) = leading(summary) else { return Vec::new() };
    let losses =
        summary.findings.iter().zip(0..).filter_map(|(finding, index)| match &finding.problem {
            Problem::InSteps(loss) => Some((finding, loss, index)),
            _ => None,
        });
    let mut fixes = Vec::from_iter(losses.map(|(finding, loss, index)| {
        let owner = &summary.processes[finding.process];
        let whose = (owner != process).then(|| format!("in {}", owner.identity.title()));
        let place = Some(whereabouts(loss)).filter(|text| !text.is_empty());
        let whereabouts = Vec::from_iter(place.into_iter().chain(whose)).join(", ");
        Fix {
            gain_ns: loss.gain_ns as f64,
            what: describe(loss).2,
            whereabouts,
            source: loss.source.clone(),
            subject: FixSubject::Finding(index),
        }
    }));
    if let Some(analysis) = analysis.filter(|_| steps.has_gpu) {
        let kernels = analysis.selected();
        fixes.extend(
            kernels.filter_map(|(kernel, results)| kernel_fix(summary, steps, kernel, results)),
        );
    }
    fixes.sort_by_key(|fix| Reverse(fix.gain_ns as u64));
    fixes
}

/// The parts of a step that are worth showing, with their times.
pub(crate) fn notable_parts(parts: &Parts) -> impl Iterator<Item = (Part, u64)> {
    let least_ns = NOTABLE_SHARE * parts.total_ns() as f64;
    Part::ALL
        .into_iter()
        .map(|part| (part, parts[part]))
        .filter(move |&(_, ns)| ns as f64 >= least_ns)
}

/// Such as `launching 682 µs | kernels 5.49 ms`.
pub(super) fn parts_text(parts: &Parts) -> String {
    let text = |(part, ns)| format!("{} {}", part_name(part), duration(ns as f64));
    Vec::from_iter(notable_parts(parts).map(text)).join(" | ")
}

pub(crate) fn title(summary: &Summary, process: &ProcessSummary) -> String {
    match summary.processes.iter().filter(|process| process.steps.is_some()).count() {
        ..2 => "Steps".to_owned(),
        _ => format!("Steps of {}", process.identity.title()),
    }
}

pub(crate) fn headline(steps: &Steps) -> String {
    let whole_ns = steps.typical.total_ns();
    let count = |kind| steps.all.iter().filter(|step| step.kind == kind).count();
    let left_out = [
        (count(StepKind::WarmUp), "of warm-up"),
        (count(StepKind::Compilation), "that compiled"),
        (count(StepKind::HeldUp), "that gable held up"),
        (count(StepKind::Unfinished), "that the trace cut short"),
    ];
    let left_out = left_out.into_iter().filter(|(count, _)| *count > 0);
    let left_out =
        left_out.map(|(count, which)| format!("{} {which}", counted(count, "step", "steps")));
    let start_up = (steps.start_up_ns > 0)
        .then(|| format!("{} of start-up", duration(steps.start_up_ns as f64)));
    let left_out = Vec::from_iter(start_up.into_iter().chain(left_out)).join(", ");
    let mut text = format!(
        "A step takes {} (the mean of {}{}; median {}).",
        duration(whole_ns as f64),
        steps.averaged,
        if steps.is_estimated { " between windows of records" } else { "" },
        duration(steps.median_ns as f64),
    );
    if !left_out.is_empty() {
        text += &format!(" Left out: {left_out}.");
    }
    if steps.recording_ns as f64 >= NOTABLE_SHARE * whole_ns as f64 {
        let recording = duration(steps.recording_ns as f64);
        text += &format!(" So is an estimated {recording} that recording added to each step.");
    }
    if steps.has_gpu {
        let busy_ns =
            [Part::Kernels, Part::Communication, Part::Copies].map(|part| steps.typical[part]);
        let share = 100.0 * busy_ns.iter().sum::<u64>() as f64 / whole_ns.max(1) as f64;
        text += &format!(" The GPU works for {} of a step.", percent(share));
    }
    if steps.basis == StepBasis::Repetition {
        text += " The steps were found from what repeats.";
    }
    text
}

pub(crate) fn slow_steps(steps: &Steps) -> Option<String> {
    let slow = steps.all.iter().filter(|step| step.kind == StepKind::Slow);
    let slowest = slow.clone().max_by_key(|step| step.parts.total_ns())?;
    let excess_ns = |&part: &Part| slowest.parts[part].saturating_sub(steps.typical[part]);
    let cause = Part::ALL.into_iter().filter(|&part| part != Part::Gable).max_by_key(excess_ns)?;
    Some(format!(
        "{} slow. The slowest, {}, took {}; most of the excess was {}.",
        counted(slow.count(), "step was", "steps were"),
        slowest.name,
        duration(slowest.parts.total_ns() as f64),
        part_name(cause),
    ))
}

/// An estimate of how many times faster a kernel would be after its fix, if it has one.
pub(crate) fn likely_speedup(verdict: &Verdict) -> Option<f64> {
    verdict.cause.as_ref().ok()?;
    let near_roof =
        || Some(GOOD_SHARE * verdict.speedup.clone().ok()?).filter(|&it| it >= NOTABLE_SPEEDUP);
    verdict.fault().and_then(|fault| fault.gain).or_else(near_roof)
}

fn kernel_fix(
    summary: &Summary,
    steps: &Steps,
    kernel: &Kernel,
    results: &KernelResults,
) -> Option<Fix> {
    let verdict = &results.verdict;
    let speedup = likely_speedup(verdict)?;
    let own_ns = steps.typical[Part::Kernels] as f64 * kernel.timing.percent.clone().ok()? / 100.0;
    let gain_ns = own_ns * (1.0 - 1.0 / speedup);
    let step_ns = steps.typical.total_ns() - steps.typical[Part::DataLoader];
    (gain_ns >= NOTABLE_SHARE * step_ns as f64).then_some(())?;

    let uses =
        summary.operators.uses.iter().filter(|(_, cost)| cost.kernels.contains_key(&*kernel.name));
    let groups = OperatorGroup::all(uses, |it| {
        (&it.name, &it.source, it.module.as_deref().map(module_pattern), &it.dims, it.is_backward)
    });
    let own_ns = |group: &&OperatorGroup<'_, _>| group.cost.kernels[&*kernel.name].gpu_ns;
    let most = groups.iter().max_by_key(own_ns);
    let subject = match most.map(|group| &group.key) {
        Some((operator, ..)) => format!("Kernel {} ({operator})", kernel.rank),
        None => format!("Kernel {} ({})", kernel.rank, short(&kernel.name)),
    };
    let whereabouts =
        most.map(|OperatorGroup { key: (_, source, _, dims, is_backward), uses, .. }| {
            let parts = [
                source.as_ref().map(place),
                is_backward.then(|| "backward".to_owned()),
                modules(uses).map(|modules| format!("module {modules}")),
                dims.as_deref().and_then(tensor_dims),
            ];
            Vec::from_iter(parts.into_iter().flatten()).join(", ")
        });
    let what = match verdict.fault() {
        Some(fault) => format!("{subject}: {}.", fault.title),
        None => format!("{subject} is {}.", verdict_title(verdict)),
    };
    Some(Fix {
        gain_ns,
        what,
        whereabouts: whereabouts.unwrap_or_default(),
        source: most.and_then(|group| group.key.1.clone()),
        subject: FixSubject::Kernel(kernel.rank),
    })
}

fn parts_json(parts: &Parts) -> Value {
    let present = Part::ALL.into_iter().filter(|&part| parts[part] > 0);
    Map::from_iter(present.map(|part| (part.key().to_owned(), parts[part].into()))).into()
}

/// The `steps` of the JSON report.
pub(super) fn json(summary: &Summary) -> Vec<Value> {
    let of_process = summary.processes.iter().zip(0_usize..).filter_map(|(process, place)| {
        Some(process.steps.as_ref()?.all.iter().map(move |step| {
            let kind = match step.kind {
                StepKind::WarmUp => "warm_up",
                StepKind::Compilation => "compilation",
                StepKind::HeldUp => "held_up",
                StepKind::Unfinished => "unfinished",
                StepKind::Typical => "typical",
                StepKind::Slow => "slow",
            };
            json!({
                "name": *step.name,
                "process": place,
                "start_ns": step.start_ns,
                "duration_ns": step.parts.total_ns(),
                "parts": parts_json(&step.parts),
                "kind": kind,
                "is_estimated": step.is_estimated,
            })
        }))
    });
    of_process.flatten().collect()
}

/// The `typical_step` of a process.
pub(super) fn typical_json(steps: &Steps) -> Value {
    json!({
        "found_from": match steps.basis {
            StepBasis::Optimizer => "optimizer",
            StepBasis::Marker => "markers",
            StepBasis::Repetition => "repetition",
        },
        "steps": steps.averaged,
        "duration_ns": steps.typical.total_ns(),
        "median_ns": steps.median_ns,
        "recording_ns": steps.recording_ns,
        "parts": parts_json(&steps.typical),
        "is_estimated": steps.is_estimated,
        "start_up_ns": steps.start_up_ns,
    })
}
