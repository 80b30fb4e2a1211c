//! Applies the catalogue's rules to one kernel.

use std::collections::BTreeMap;

use gable_model::{Places, is_communication};

use super::quantities::PlannedQuantity;
use super::{Measurement, Timing};
use crate::catalogue::{Rule, Sentence};
use crate::engine::{Binder, NodeId, Totals};
use crate::{Aggregate, Formula, Limiter, Unknown, Value};

/// A finding whose fix is estimated to gain less than this is not worth the reader's time.
const NOTABLE_GAIN: f64 = 1.05;
/// From this gain on, a finding is taken to cause the limit.
const LEADING_GAIN: f64 = 1.15;
const COMMUNICATES: &str = "it communicates, so its time is that of the network and of waiting for \
                            other ranks; `gable report` shows how much of it no other kernel hides";

/// What limits a kernel, and what else stands out.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// The kind of limit.
    pub limiter: Limiter,
    /// The rule that decided it, or what the recording lacks for any to.
    pub cause: Result<Finding, Unknown>,
    /// How the values behind it were got; `None` if there is no cause.
    pub basis: Option<Basis>,
    /// How many times faster the kernel would be at its nearest roof, once rid of its [`Self::fault`].
    pub speedup: Value,
    /// How many times faster that would make all kernels together.
    pub run_speedup: Value,
    /// What is worth a look, the largest estimated gain first.
    pub findings: Vec<Finding>,
}

/// How the values behind a verdict were got.
#[derive(Clone, Debug, PartialEq)]
pub enum Basis {
    /// From counters that were read for the kernel alone.
    Counted,
    /// From samples, for some of its launches at least.
    Sampled {
        /// The standard error of its counts, in percent of their value.
        count_error: Value,
        /// The largest standard error among its shares of a roof, in points.
        share_error: Value,
    },
}

impl Basis {
    /// What JSON calls it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Counted => "counted",
            Self::Sampled { .. } => "sampled",
        }
    }
}

/// A rule that holds for a kernel.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The rule's name.
    pub rule: String,
    /// What it found, in a few words.
    pub title: String,
    /// The numbers that show it.
    pub evidence: Vec<Evidence>,
    /// What to try.
    pub advice: String,
    /// The line of source that it is about, if the recording tells.
    pub place: Option<String>,
    /// Which of the kernel's lines that is, such as the one with the most time.
    pub(crate) topic: String,
    /// How many times faster its advice is estimated to make the kernel.
    pub gain: Option<f64>,
    /// The most that it can.
    pub speedup: Option<f64>,
}

/// A sentence with known values in it.
#[derive(Clone, Debug)]
pub struct Evidence {
    /// The text before each value, and after the last.
    pub texts: Vec<String>,
    /// The values.
    pub measurements: Vec<Measurement>,
}

impl Verdict {
    /// The first of the findings, if it causes the limit.
    pub fn fault(&self) -> Option<&Finding> {
        let first = self.findings.first().filter(|_| self.cause.is_ok());
        first.filter(|finding| finding.gain >= Some(LEADING_GAIN))
    }

    /// Every value that the verdict quotes.
    pub fn measurements(&self) -> impl Iterator<Item = &Measurement> {
        let evidence =
            self.cause.iter().chain(&self.findings).flat_map(|finding| &finding.evidence);
        evidence.flat_map(|evidence| &evidence.measurements)
    }
}

/// One kernel's part of the [`Places`].
type KernelPlaces<'a> = Option<&'a BTreeMap<String, String>>;

fn is_true(totals: &Totals, test: NodeId) -> bool {
    totals.get(test).is_ok_and(|truth| truth != 0.0)
}

struct PlannedRule<'a> {
    rule: &'a Rule,
    test: NodeId,
    speedup: Option<NodeId>,
    gain: Option<NodeId>,
    advice: Vec<(&'a str, Option<NodeId>)>,
    evidence: Vec<(&'a Sentence, Vec<PlannedQuantity>)>,
}

impl<'a> PlannedRule<'a> {
    fn new(binder: &mut Binder<'a>, rule: &'a Rule) -> Self {
        let mut overall = |formula: &'a Formula| {
            let node = binder.formula(formula, None);
            binder.graph.overall(node, Aggregate::Totals)
        };
        let test = overall(&rule.test);
        let speedup = rule.speedup.as_ref().map(&mut overall);
        let gain = rule.gain.as_ref().map(&mut overall);
        let advice =
            rule.advice.iter().map(|(text, test)| (&**text, test.as_ref().map(&mut overall)));
        let advice = advice.collect();
        let evidence = rule.evidence.iter().map(|sentence| {
            let names = sentence.quantities.iter().filter_map(Formula::bare_name);
            (sentence, names.map(|name| PlannedQuantity::new(binder, name)).collect())
        });
        Self { rule, test, speedup, gain, advice, evidence: evidence.collect() }
    }

    fn holds(&self, totals: &Totals) -> bool {
        is_true(totals, self.test)
    }

    /// Sentences with an unknown value in them are left out.
    fn finding(&self, totals: &Totals, places: KernelPlaces<'_>) -> Finding {
        let evidence = self.evidence.iter().map(|(sentence, quantities)| Evidence {
            texts: sentence.texts.clone(),
            measurements: quantities.iter().map(|quantity| quantity.fill(totals)).collect(),
        });
        let factor = |node: Option<NodeId>| Some(totals.get(node?).ok()?.max(1.0));
        let advice =
            self.advice.iter().filter(|(_, test)| test.is_none_or(|it| is_true(totals, it)));
        let speedup = factor(self.speedup);
        Finding {
            gain: factor(self.gain).map(|gain| gain.min(speedup.unwrap_or(gain))),
            speedup,
            rule: self.rule.name.clone(),
            title: self.rule.title.clone(),
            evidence: evidence
                .filter(|evidence| evidence.measurements.iter().all(|one| one.value.is_ok()))
                .collect(),
            advice: Vec::from_iter(advice.map(|(text, _)| *text)).join(" "),
            place: places.and_then(|places| places.get(&self.rule.topic)).cloned(),
            topic: self.rule.topic.clone(),
        }
    }
}

pub(super) struct VerdictPlan<'a> {
    rules: Vec<PlannedRule<'a>>,
    /// Those of [`PROVENANCE`].
    provenance: [NodeId; 5],
}

/// The quantities that say how far a kernel's values can be trusted.
const PROVENANCE: [&str; 5] = ["counted", "typical", "sampled", "sampling_error", "share_error"];

impl<'a> VerdictPlan<'a> {
    pub fn new(binder: &mut Binder<'a>) -> Self {
        let catalogue = binder.catalogue;
        let rules = catalogue.rules.iter().map(|rule| PlannedRule::new(binder, rule)).collect();
        let provenance = PROVENANCE.map(|name| {
            let node = binder.name(name, None);
            binder.graph.overall(node, Aggregate::Totals)
        });
        Self { rules, provenance }
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        let of_rules = self.rules.iter().flat_map(|rule| {
            let quoted = rule
                .evidence
                .iter()
                .flat_map(|(_, quantities)| quantities)
                .flat_map(PlannedQuantity::nodes);
            let tests = rule.advice.iter().filter_map(|(_, test)| *test);
            quoted.chain(tests).chain([rule.test]).chain(rule.speedup).chain(rule.gain)
        });
        of_rules.chain(self.provenance)
    }

    pub fn decide(&self, name: &str, totals: &Totals, timing: &Timing, places: &Places) -> Verdict {
        if is_communication(name) {
            let reason = Unknown::stated(COMMUNICATES);
            return Verdict {
                limiter: Limiter::Unknown,
                cause: Err(reason.clone()),
                basis: None,
                speedup: Err(reason.clone()),
                run_speedup: Err(reason),
                findings: Vec::new(),
            };
        }
        let places = places.get(name);
        let (limiters, findings): (Vec<_>, Vec<_>) =
            self.rules.iter().partition(|planned| planned.rule.limiter.is_some());
        // The last rule is the one that needs the least to settle the matter.
        let lacking = || {
            let reason =
                timing.total_ns.clone().err().or_else(|| totals.get(limiters.last()?.test).err());
            reason.unwrap_or_else(|| Unknown::stated("no rule applies"))
        };
        let [counted, typical, sampled, count_error, share_error] =
            self.provenance.map(|it| totals.get(it));
        // Where no kernel was counted, the counters are missing too, but no flag would bring them.
        let uncounted = counted.err().filter(|reason| matches!(reason, Unknown::Stated(_)));
        let lacking = || uncounted.unwrap_or_else(lacking);
        let untypical = typical.err().filter(|reason| matches!(reason, Unknown::Stated(_)));
        let decider = limiters.iter().find(|rule| rule.holds(totals)).ok_or_else(lacking);
        let decider = match (decider, &untypical) {
            (Ok(_) | Err(Unknown::NoDispatch), Some(reason)) => Err(reason.clone()),
            (decider, _) => decider,
        };
        // Findings that need no counters hold for a kernel that has none.
        let findings = findings
            .into_iter()
            .filter(|_| untypical.is_none() || !limiters.iter().any(|rule| rule.holds(totals)));
        let basis = match sampled.is_ok_and(|share| share > 0.0) {
            true => Basis::Sampled { count_error, share_error },
            false => Basis::Counted,
        };
        let speedup = decider.clone().and_then(|rule| {
            rule.speedup.ok_or_else(|| Unknown::stated("this limiter has no roof"))
        });
        let speedup = speedup.and_then(|node| totals.get(node)).map(|speedup| speedup.max(1.0));
        let findings = findings.filter(|rule| rule.holds(totals));
        let mut findings = Vec::from_iter(findings.map(|rule| rule.finding(totals, places)));
        findings.retain(|finding| finding.gain.is_none_or(|gain| gain >= NOTABLE_GAIN));
        findings.sort_by(|a, b| b.gain.unwrap_or(1.0).total_cmp(&a.gain.unwrap_or(1.0)));
        let mut verdict = Verdict {
            limiter: decider
                .as_ref()
                .ok()
                .and_then(|planned| planned.rule.limiter)
                .unwrap_or(Limiter::Unknown),
            basis: decider.is_ok().then_some(basis),
            cause: decider.map(|rule| rule.finding(totals, places)),
            run_speedup: speedup.clone(),
            speedup,
            findings,
        };
        // The roof is that of the work that the fault adds, so the fix can get past it.
        if let Some(Finding { speedup: Some(most), .. }) = verdict.fault() {
            verdict.speedup = Ok(verdict.speedup.clone().map_or(*most, |it| it.max(*most)));
        }
        verdict.run_speedup = verdict.speedup.clone().and_then(|speedup| {
            let share = timing.percent.clone()? / 100.0;
            Ok(1.0 / ((1.0 - share).max(0.0) + share / speedup))
        });
        verdict
    }
}
