//! A kernel's verdict in words.

use gable_metrics::analysis::{
    Basis, Cost, Finding, Kernel, KernelResults, Lines, Measurement, Quantities, Variant, Verdict,
};
use gable_metrics::roofline::LEVELS;
use gable_metrics::{Limiter, Terms, Unknown};
use gable_model::code::SourceLine;
use gable_model::{MOST_TIME, WITHOUT_LINES};

use super::lines;
use crate::names::shortened;
use crate::numbers::{counted, duration, percent, significant, with_unit};
use crate::{Cell, Span, Style};

pub(super) fn limiter_style(limiter: Limiter) -> Style {
    if limiter == Limiter::Unknown { Style::Faint } else { Style::Accent }
}

/// Such as `memory-bound: DRAM bandwidth`, or `Uncoalesced access makes it memory-bound: …`.
pub fn verdict_title(verdict: &Verdict) -> String {
    let Ok(cause) = &verdict.cause else { return "unknown".to_owned() };
    let limit = format!("{}-bound: {}", verdict.limiter, cause.title);
    verdict.fault().map_or(limit.clone(), |fault| format!("{}, and so {limit}", fault.title))
}

/// A kernel's verdict, as labels and sentences.
pub fn verdict_fields(
    kernel: &Kernel,
    results: &KernelResults,
    terms: &Terms,
) -> Vec<(Span, String)> {
    let verdict = &results.verdict;
    let fault = verdict.fault();
    let advised = advised(verdict);
    let label = |text: &str| Style::Faint.span(text);
    let share = kernel
        .timing
        .percent
        .as_ref()
        .map(|share| format!(" ({} of kernel time)", percent(*share)))
        .unwrap_or_default();
    let mut fields =
        vec![(limiter_style(verdict.limiter).span("Verdict"), verdict_title(verdict) + &share)];
    let leading = results.variants.first();
    fields.extend(leading.map(|variant| (label("For"), launches(variant, terms))));
    fields.push((label("Because"), because(verdict)));
    fields.extend(verdict.basis.as_ref().and_then(sampling).map(|text| (label("Basis"), text)));
    fields.extend(waits_for(kernel, verdict).map(|text| (label("Waits for"), text)));
    // On a CPU, code without a line goes by its function.
    let place = place(advised, kernel.lines.as_deref()).filter(|place| **place != *kernel.name);
    fields.extend(place.map(|place| (label("Where"), legible(&place))));
    let quantities = leading.map_or(&results.quantities, |variant| &variant.quantities);
    fields.extend(work(quantities, terms).map(|work| (label("A call"), work)));
    fields.extend(gain(verdict).map(|(name, text)| (label(name), text)));
    let advice = advised.map(|it| it.advice.clone()).filter(|advice| !advice.is_empty());
    fields.extend(advice.map(|advice| (label("Try"), advice)));
    let is_said = |it: &Finding| {
        verdict.cause.iter().any(|cause| cause.title.eq_ignore_ascii_case(&it.title))
    };
    let others = verdict.findings.iter().skip(fault.iter().len()).filter(|it| !is_said(it));
    fields.extend(others.map(|finding| (Style::Warning.span("Also"), aside(finding))));
    for variant @ Variant { verdict, .. } in results.variants.iter().skip(1) {
        let launches = launches(variant, terms);
        let text = format!("{launches}, {}; {}", verdict_title(verdict), because(verdict));
        fields.push((limiter_style(verdict.limiter).span("Others"), text));
    }
    fields
}

/// A place may be a function without lines, whose templates would fill the screen.
fn legible(place: &str) -> String {
    const WIDTH: usize = 100;
    let function = place.strip_suffix(WITHOUT_LINES).unwrap_or(place);
    match function.contains("::") && function.contains('<') {
        true => shortened(&[function], WIDTH).concat() + &place[function.len()..],
        false => place.to_owned(),
    }
}

/// The limiter's own advice is for a kernel that wastes nothing.
pub(crate) fn advised(verdict: &Verdict) -> Option<&Finding> {
    verdict.fault().or(verdict.cause.as_ref().ok())
}

/// What the samples of a latency-bound kernel show it to wait for.
pub(super) fn waits_for(kernel: &Kernel, verdict: &Verdict) -> Option<String> {
    let lines = kernel.lines.as_ref().filter(|it| it.is_telling() && it.total.stall().is_some())?;
    (verdict.limiter == Limiter::Latency).then(|| lines::waits(lines, 2))
}

/// From this share on, a second line is named too.
const SECOND_LINE_PERCENT: f64 = 20.0;

/// The line of a finding or else, on a GPU, the costliest line or instruction.
pub(crate) fn place(finding: Option<&Finding>, lines: Option<&Lines>) -> Option<String> {
    let named = finding.and_then(|finding| finding.place.clone());
    let Some(lines) = lines.filter(|it| it.is_telling() && !it.total.stalls.is_empty()) else {
        return named;
    };
    let cost = |cost: &Cost| {
        let stall = cost
            .stall()
            .map(|stall| format!(", most of them waiting for {}", lines::stall_text(stall)));
        let stall = stall.filter(|_| cost.kinds()[0].2 * 2 > cost.samples).unwrap_or_default();
        let roughly = if lines.bias.is_some() { "roughly " } else { "" };
        format!("{roughly}{} of the samples{stall}", percent(lines.share(cost)))
    };
    let line = match &named {
        Some(named) => lines.lines.iter().find(|line| line.source.to_string() == *named),
        None => lines.place(MOST_TIME),
    };
    let Some(line) = line else {
        let instruction = lines.costliest_instruction()?;
        let what = lines::instruction_text(instruction).unwrap_or_else(|| "the instruction".into());
        let offset =
            instruction.offset.map(|offset| format!(" at {offset:#x}")).unwrap_or_default();
        let why = lines.why_no_lines.as_ref().map(|why| format!("; {why}")).unwrap_or_default();
        return Some(format!("{what}{offset} has {}{why}", cost(&instruction.cost)));
    };
    let felt = line.felt_at.first().filter(|(_, samples)| samples * 2 > line.cost.samples);
    let near = |other: &SourceLine| match other.file == line.source.file {
        true => format!("line {}", other.line),
        false => other.to_string(),
    };
    let felt = felt.map(|(at, _)| format!(", felt at {}", near(at))).unwrap_or_default();
    // A full queue holds up whichever access comes next, so the fault may be on another line.
    let other = lines.lines.get(1).filter(|_| lines.lines[0].source == line.source);
    let other = other.filter(|other| lines.share(&other.cost) >= SECOND_LINE_PERCENT);
    let other = other.map(|it| format!("; {} has {}", near(&it.source), cost(&it.cost)));
    Some(format!("{} has {}{felt}{}", line.source, cost(&line.cost), other.unwrap_or_default()))
}

fn because(verdict: &Verdict) -> String {
    let limit = verdict.cause.as_ref().map_or_else(what_would_tell, evidence_text);
    let parts = verdict.fault().map(evidence_text).into_iter().chain([limit]);
    Vec::from_iter(parts.filter(|part| !part.is_empty())).join("; ")
}

/// A label, and what the advice can gain.
fn gain(verdict: &Verdict) -> Option<(&'static str, String)> {
    let bounds = verdict.speedup.clone().ok().zip(verdict.run_speedup.clone().ok());
    let texts = bounds.map(|(own, all)| (significant(own), significant(all)));
    if let Some(estimate) = verdict.fault().and_then(|fault| fault.gain) {
        let bound =
            texts.map(|(own, all)| format!("; at most {own}×, and all kernels together {all}×"));
        let text =
            format!("an estimated {}× faster{}", significant(estimate), bound.unwrap_or_default());
        return Some(("Gain", text));
    }
    // Advice to do less is not bound by a roof.
    let work = match verdict.limiter {
        Limiter::Memory => "traffic",
        _ => "work",
    };
    let (own, all) = texts?;
    let text = match bounds?.0 < 1.005 {
        true => format!("it is there already, so only less {work} can gain"),
        false => {
            format!("up to {own}× faster with the same {work}, and all kernels together {all}×")
        }
    };
    Some(("At roof", text))
}

fn aside(finding: &Finding) -> String {
    let Finding { title, place, advice, gain, speedup, .. } = finding;
    let place = place.as_ref().map(|place| format!(", at {}", legible(place))).unwrap_or_default();
    let evidence = evidence_text(finding);
    let colon = if evidence.is_empty() { "" } else { ": " };
    let gain = gain.map(|gain| format!(" That gains an estimated {}×.", significant(gain)));
    let gain =
        gain.or_else(|| Some(format!(" That can gain at most {}×.", significant((*speedup)?))));
    format!("{title}{place}{colon}{evidence}. {advice}{}", gain.unwrap_or_default())
}

/// Such as `60 calls of 1024 work-items (360 µs)`.
fn launches(Variant { grid, is_cold, timing, .. }: &Variant, terms: &Terms) -> String {
    let calls =
        if *is_cold { "the first call".to_owned() } else { counted(timing.calls, "call", "calls") };
    let size = grid.map(|grid| terms.reword(&format!(" of {grid} work-items"))).unwrap_or_default();
    let time = timing.total_ns.as_ref().map(|&ns| format!(" ({})", duration(ns)));
    format!("{calls}{size}{}", time.unwrap_or_default())
}

/// How far off sampled values may be. Counted ones need no remark.
fn sampling(basis: &Basis) -> Option<String> {
    let Basis::Sampled { count_error, share_error } = basis else { return None };
    // An error is itself uncertain, so it is rounded up.
    let rounded = |error: &f64| ((error * 10.0).ceil() / 10.0).max(0.1);
    let counts = count_error.as_ref().map(|it| format!(", with counts ±{}%", rounded(it)));
    let shares = share_error.as_ref().map(|it| format!(", with shares ±{} points", rounded(it)));
    Some(format!("sampled{}{}", counts.unwrap_or_default(), shares.unwrap_or_default()))
}

fn what_would_tell(reason: &Unknown) -> String {
    const NAMED: usize = 12;
    match reason {
        Unknown::Counters(names) => {
            let more = if names.len() > NAMED {
                format!(" and {} more", names.len() - NAMED)
            } else {
                String::new()
            };
            format!(
                "a verdict needs these counters too: {}{more}",
                names[..names.len().min(NAMED)].join(", ")
            )
        }
        other => other.to_string(),
    }
}

/// The FLOPs and the bytes at each level, as far as they are known.
fn work(quantities: &Quantities, terms: &Terms) -> Option<String> {
    let known = |name: &str| {
        quantities.measurement(name).filter(|one| one.value.is_ok()).map(measurement_text)
    };
    let bytes = terms.counted_levels().filter_map(|(at, label)| {
        Some(format!("{label} {}", known(&format!("{}_bytes", LEVELS[at].stem))?))
    });
    let parts: Vec<_> = known("duration").into_iter().chain(known("flops")).chain(bytes).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// The numbers behind a finding, as one sentence without its full stop.
pub fn evidence_text(finding: &Finding) -> String {
    let sentences = finding.evidence.iter().map(|evidence| {
        let values = evidence.measurements.iter().map(measurement_text).chain([String::new()]);
        evidence
            .texts
            .iter()
            .zip(values)
            .map(|(text, value)| format!("{text}{value}"))
            .collect::<String>()
    });
    sentences.collect::<Vec<_>>().join("; ")
}

fn measurement_text(measurement: &Measurement) -> String {
    Cell::value(&measurement.value, |number| with_unit(number, &measurement.info.unit))
        .doubted(measurement.doubt)
        .text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_template_is_shortened_and_a_line_is_not() {
        let function = format!("at::loop<at::fill<{}float>>(long)", "std::size_t, ".repeat(20));
        for suffix in ["", WITHOUT_LINES] {
            assert_eq!(legible(&format!("{function}{suffix}")), format!("loop<fill<…>>{suffix}"));
        }
        let line = format!("{}solve.cu:42 has <0.1% of the samples", "source/".repeat(20));
        assert_eq!(legible(&line), line);
    }
}
