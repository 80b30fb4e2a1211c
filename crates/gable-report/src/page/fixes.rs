//! The fixes of a recording by what they would gain, each with the way to its place and its evidence.

use std::collections::BTreeMap;

use gable_metrics::analysis::{Analysis, Kernel, KernelResults};
use gable_metrics::timeline::{Problem, Source, Summary};
use maud::{Markup, html};

use super::contents::Contents;
use super::site::Site;
use super::targets::{kernel_address, line_key};
use crate::Link;
use crate::analysis::{advised, verdict_title};
use crate::html::prose;
use crate::names::{printable, short};
use crate::numbers::duration;
use crate::trace::findings::describe;
use crate::trace::steps::{self, Fix, FixSubject, LISTED, NOTABLE_SHARE, likely_speedup};

pub(super) struct Fixes {
    /// Their gains are estimates for one step.
    of_steps: Vec<Fix>,
    /// Their gains are for the whole run: bounds for findings, and estimates for kernels.
    of_run: Vec<Fix>,
    /// By the place of a finding, the address that shows it.
    evidence: BTreeMap<usize, String>,
}

fn of_kernels(analysis: &Analysis) -> impl Iterator<Item = Fix> {
    // The times of a job are summed over its ranks, which run side by side.
    let ranks = analysis.job.as_ref().map_or(1, |job| job.ranks.len().max(1));
    let fix = move |(kernel, results): (&Kernel, &KernelResults)| {
        let saved = 1.0 - 1.0 / likely_speedup(&results.verdict)?;
        (saved * kernel.timing.percent.clone().ok()? / 100.0 >= NOTABLE_SHARE).then_some(())?;
        Some(Fix {
            gain_ns: saved * kernel.timing.total_ns.clone().ok()? / ranks as f64,
            what: format!("Kernel {}: {}.", kernel.rank, verdict_title(&results.verdict)),
            whereabouts: short(&kernel.name),
            source: None,
            subject: FixSubject::Kernel(kernel.rank),
        })
    };
    analysis.selected().filter_map(fix)
}

impl Fixes {
    pub fn of(
        contents: &Contents<'_>,
        summary: &Summary,
        evidence: BTreeMap<usize, String>,
    ) -> Self {
        let analysis = contents.kernels.analysis();
        // A kernel's share of a step is known only from all the launches.
        let in_steps =
            !contents.is_filtered && steps::leading(summary).is_some_and(|(_, it)| it.has_gpu);
        let findings = summary.findings.iter().enumerate();
        let findings = findings.filter(|(_, it)| match it.problem {
            Problem::InSteps(_) => false,
            Problem::LongGaps { .. } | Problem::LaunchBound { .. } => contents.knows_idle_time(),
            _ => true,
        });
        let mut of_run = Vec::from_iter(findings.map(|(place, finding)| {
            let found = describe(summary, finding);
            Fix {
                gain_ns: finding.cost_ns as f64,
                what: format!("{}. {}", found.title, found.text),
                whereabouts: String::new(),
                source: None,
                subject: FixSubject::Finding(place),
            }
        }));
        let by_gain = |a: &Fix, b: &Fix| b.gain_ns.total_cmp(&a.gain_ns);
        let mut kernels =
            Vec::from_iter(analysis.filter(|_| !in_steps).into_iter().flat_map(of_kernels));
        kernels.sort_by(by_gain);
        of_run.extend(kernels.into_iter().take(LISTED));
        of_run.sort_by(by_gain);
        Self { of_steps: steps::fixes(summary, analysis.filter(|_| in_steps)), of_run, evidence }
    }

    pub fn all(&self, site: &Site<'_>) -> Markup {
        html! {
            (self.table(site, self.of_steps.iter().zip(1..).collect(), true))
            (self.table(site, self.of_run.iter().zip(1..).collect(), false))
            @if self.of_steps.is_empty() && self.of_run.is_empty() {
                p .faint { "No fix stands out in this recording." }
            }
        }
    }

    pub fn at_line(&self, site: &Site<'_>, line: &Source) -> Markup {
        let is_here =
            |(fix, _): &(&Fix, _)| fix.source.as_ref().map(line_key) == Some(line_key(line));
        self.table(site, self.of_steps.iter().zip(1..).filter(is_here).collect(), true)
    }

    fn table(&self, site: &Site<'_>, fixes: Vec<(&Fix, usize)>, are_of_steps: bool) -> Markup {
        let has_places = fixes.iter().any(|(fix, _)| !fix.whereabouts.is_empty());
        html! {
            @if !fixes.is_empty() { table .fixes {
                thead { tr {
                    th .number scope="col" { "#" }
                    th .number scope="col" { (if are_of_steps { "Gain in a step" } else { "Gain in the run" }) }
                    th scope="col" { "Fix" }
                    @if has_places { th scope="col" { "Where" } }
                    th scope="col" { "Evidence" }
                } }
                tbody { @for (fix, number) in fixes {
                    @let is_bound = !are_of_steps && matches!(fix.subject, FixSubject::Finding(_));
                    tr {
                        td .number.faint { (number) }
                        td .number.gain {
                            span .faint { (if is_bound { "at most " } else { "est. " }) }
                            (duration(fix.gain_ns))
                        }
                        td { (prose(&fix.what)) " " (prose(advice_of(site, fix))) }
                        @if has_places { td .where { (whereabouts(site, fix)) } }
                        td { @match fix.subject {
                            FixSubject::Kernel(rank) => a href=(kernel_address(rank)) { "Verdict" },
                            FixSubject::Finding(place) => @if let Some(address) = self.evidence.get(&place) {
                                a href=(address) { "Timeline" }
                            },
                        } }
                    }
                } }
            } }
        }
    }
}

fn advice_of<'a>(site: &Site<'a>, fix: &Fix) -> &'a str {
    let FixSubject::Kernel(rank) = fix.subject else { return "" };
    let kernel = site.contents.kernels.analysis().and_then(|analysis| analysis.kernels.get(rank));
    kernel.and_then(|kernel| advised(&kernel.results.as_ref()?.verdict)).map_or("", |it| &it.advice)
}

fn whereabouts(site: &Site<'_>, fix: &Fix) -> Markup {
    let address = fix.source.clone().and_then(|source| site.targets.address(&Link::Line(source)));
    let address = match fix.subject {
        FixSubject::Kernel(rank) if !fix.whereabouts.is_empty() => {
            address.or_else(|| Some(kernel_address(rank)))
        }
        _ => address,
    };
    html! {
        @match address {
            Some(address) => a href=(address) { (printable(&fix.whereabouts)) },
            None => (printable(&fix.whereabouts)),
        }
    }
}
