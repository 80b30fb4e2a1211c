//! The summary of a trace, from those of its processes.

use std::mem::take;

use gable_model::ScanError;
use gable_model::timeline::Source;
use rayon::prelude::*;

use super::meetings::LatenessSum;
use super::named::NamedSum;
use super::region_tree::RegionSum;
use super::summary::Summary;
use super::warnings::WarningSum;
use super::{findings, process, ranks};
use crate::job::SpreadSum;

/// The sources in the order of [`Summary::processes`].
pub fn in_summary_order(sources: &[Box<dyn Source>]) -> Vec<&dyn Source> {
    let mut sources = Vec::from_iter(sources.iter().map(Box::as_ref));
    sources.sort_by_key(|source| source.identity().rank);
    sources
}

impl Summary {
    /// Reads the sources, several at a time, and calls `on_read` after each.
    pub fn of(sources: &[Box<dyn Source>], on_read: &(dyn Fn() + Sync)) -> Result<Self, ScanError> {
        let mut total = Self { processes: Vec::with_capacity(sources.len()), ..Self::default() };
        let mut kernels = NamedSum::default();
        let mut calls = NamedSum::default();
        let mut regions = NamedSum::default();
        let mut region_tree = RegionSum::default();
        let mut job = SpreadSum::default();
        let mut lateness = LatenessSum::default();
        let mut warnings = WarningSum::default();
        for some in in_summary_order(sources).chunks(4 * rayon::current_num_threads()) {
            let read =
                |source: &dyn Source| process::summarise(&source.ordered()?).inspect(|_| on_read());
            let parts: Vec<_> = some.par_iter().map(|source| read(*source)).collect();
            for part in parts {
                let (mut part, meetings) = part?;
                lateness.add(total.processes.len(), &part.processes[0].identity, meetings);
                ranks::add(&mut job, &part);
                kernels.add(take(&mut part.kernels));
                calls.add(take(&mut part.calls));
                regions.add(take(&mut part.regions));
                region_tree.add(take(&mut part.region_tree));
                warnings.add(&part.processes[0].identity, take(&mut part.warnings));
                total.add(part);
            }
        }
        total.kernels = kernels.finish();
        total.calls = calls.finish();
        total.regions = regions.finish();
        total.region_tree = region_tree.finish();
        total.job = ranks::job(job, lateness.finish(&total.processes), &total.processes);
        total.findings.extend(total.job.iter().flat_map(ranks::findings));
        total.findings = findings::worst_of_each_kind(total.findings);
        findings::name_slow_fetching(&mut total.findings, &total.fetching);
        total.warnings = warnings.finish();
        Ok(total)
    }

    fn add(&mut self, mut part: Self) {
        for (direction, transfers) in part.transfers {
            self.transfers.entry(direction).or_default().merge(&transfers);
        }
        for (kind, statistics) in part.collectives {
            self.collectives.entry(kind).or_default().merge(&statistics);
        }
        for (name, bytes) in part.call_bytes {
            let total = self.call_bytes.entry(name).or_default();
            *total = total.saturating_add(bytes);
        }
        part.findings.iter_mut().for_each(|finding| finding.process = self.processes.len());
        self.findings.extend(part.findings);
        self.messages.extend(part.messages);
        self.processes.extend(part.processes);
        self.operators.merge(part.operators);
        self.fetching.merge(part.fetching);
        self.sampled.merge(&part.sampled);
        self.attribution.merge(part.attribution);
        self.allocations += part.allocations;
        self.graph_launches += part.graph_launches;
        self.lost_records = self.lost_records.saturating_add(part.lost_records);
    }
}
