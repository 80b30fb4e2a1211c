//! Applies the catalogue's rules to one kernel.

use std::collections::BTreeMap;

use super::quantities::PlannedQuantity;
use super::{Measurement, Timing};
use crate::catalogue::{Rule, Sentence};
use crate::engine::{Binder, NodeId, Totals};
use crate::{Aggregate, Formula, Limiter, Unknown, Value};

/// What limits a kernel, and what else stands out.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// The kind of limit.
    pub limiter: Limiter,
    /// The rule that decided it, or what the recording lacks for any to.
    pub cause: Result<Finding, Unknown>,
    /// How many times faster the kernel would be at its nearest roof.
    pub speedup: Value,
    /// How many times faster that would make all kernels together.
    pub run_speedup: Value,
    /// Other things worth a look.
    pub findings: Vec<Finding>,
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
    /// Every value that the verdict quotes.
    pub fn measurements(&self) -> impl Iterator<Item = &Measurement> {
        let evidence =
            self.cause.iter().chain(&self.findings).flat_map(|finding| &finding.evidence);
        evidence.flat_map(|evidence| &evidence.measurements)
    }
}

/// One kernel's part of [`gable_model::Places`].
type Places<'a> = Option<&'a BTreeMap<String, String>>;

struct PlannedRule<'a> {
    rule: &'a Rule,
    test: NodeId,
    speedup: Option<NodeId>,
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
        let evidence = rule.evidence.iter().map(|sentence| {
            let names = sentence.quantities.iter().filter_map(Formula::bare_name);
            (sentence, names.map(|name| PlannedQuantity::new(binder, name)).collect())
        });
        Self { rule, test, speedup, evidence: evidence.collect() }
    }

    fn holds(&self, totals: &Totals) -> bool {
        totals.get(self.test).is_ok_and(|truth| truth != 0.0)
    }

    /// Sentences with an unknown value in them are left out.
    fn finding(&self, totals: &Totals, places: Places<'_>) -> Finding {
        let evidence = self.evidence.iter().map(|(sentence, quantities)| Evidence {
            texts: sentence.texts.clone(),
            measurements: quantities.iter().map(|quantity| quantity.fill(totals)).collect(),
        });
        Finding {
            rule: self.rule.name.clone(),
            title: self.rule.title.clone(),
            evidence: evidence
                .filter(|evidence| evidence.measurements.iter().all(|one| one.value.is_ok()))
                .collect(),
            advice: self.rule.advice.clone(),
            place: places.and_then(|places| places.get(&self.rule.topic)).cloned(),
        }
    }
}

pub(super) struct VerdictPlan<'a>(Vec<PlannedRule<'a>>);

impl<'a> VerdictPlan<'a> {
    pub fn new(binder: &mut Binder<'a>) -> Self {
        let catalogue = binder.catalogue;
        Self(catalogue.rules.iter().map(|rule| PlannedRule::new(binder, rule)).collect())
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.0.iter().flat_map(|rule| {
            let quoted = rule
                .evidence
                .iter()
                .flat_map(|(_, quantities)| quantities)
                .flat_map(PlannedQuantity::nodes);
            quoted.chain([rule.test]).chain(rule.speedup)
        })
    }

    pub fn decide(&self, totals: &Totals, timing: &Timing, places: Places<'_>) -> Verdict {
        let (limiters, findings): (Vec<_>, Vec<_>) =
            self.0.iter().partition(|planned| planned.rule.limiter.is_some());
        // The last rule is the one that needs the least to settle the matter.
        let lacking = || {
            let reason =
                timing.total_ns.clone().err().or_else(|| totals.get(limiters.last()?.test).err());
            reason.unwrap_or_else(|| Unknown::stated("no rule applies"))
        };
        let decider = limiters.iter().find(|rule| rule.holds(totals)).ok_or_else(lacking);
        let speedup = decider.clone().and_then(|rule| {
            rule.speedup.ok_or_else(|| Unknown::stated("this limiter has no roof"))
        });
        let speedup = speedup.and_then(|node| totals.get(node)).map(|speedup| speedup.max(1.0));
        let run_speedup = speedup.clone().and_then(|speedup| {
            let share = timing.percent.clone()? / 100.0;
            Ok(1.0 / ((1.0 - share).max(0.0) + share / speedup))
        });
        Verdict {
            limiter: decider
                .as_ref()
                .ok()
                .and_then(|planned| planned.rule.limiter)
                .unwrap_or(Limiter::Unknown),
            cause: decider.map(|rule| rule.finding(totals, places)),
            speedup,
            run_speedup,
            findings: findings
                .iter()
                .filter(|rule| rule.holds(totals))
                .map(|rule| rule.finding(totals, places))
                .collect(),
        }
    }
}
