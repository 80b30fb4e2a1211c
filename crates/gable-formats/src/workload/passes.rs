//! From the counter files of a recording to its dispatches.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gable_model::{Warning, WarningCode, WarningKind};
use rayon::prelude::*;

use super::columns::{COUNTER_NAME, KERNEL};
use super::dead_pass::is_dead;
use super::findings::Topic;
use super::index::{Index, Layout, Pass, Sighting};
use super::layout::Files;
use super::multiplex::{self, Multiplexing};
use super::source::{Joined, Source};
use super::times::{self, Rule};
use super::wide::{self, Take};
use super::{Error, OpenOptions, join, long};
use crate::delimited::{Problem, Table};

/// Reads files into passes, and joins them.
pub(super) struct PassReader<'a> {
    pub index: Index,
    root: &'a Path,
    options: &'a OpenOptions,
    warnings: Vec<Warning>,
}

/// The dispatches of a directory, and what was found wrong with them.
pub(super) fn open(
    directory: &Path,
    files: &Files,
    multiplexing: Option<Multiplexing>,
    options: &OpenOptions,
) -> Result<(Source, Vec<Warning>), Error> {
    let reader = PassReader::new(directory, options);
    let Some(merged) = &files.merged else {
        let paths = [&files.passes[..], &files.levels].concat();
        return match reader.read_all(&paths, Take::All)? {
            (passes, true) => reader.join_long(&[passes], multiplexing),
            (passes, false) => reader.join_wide(passes, files),
        };
    };
    match reader.read(merged, Take::All)? {
        (passes, true) => reader.join_long(&[passes], multiplexing),
        (mut passes, false) => reader.complete_merged(passes.remove(0), files),
    }
}

impl<'a> PassReader<'a> {
    pub fn new(root: &'a Path, options: &'a OpenOptions) -> Self {
        Self { index: Index::new(), root, options, warnings: Vec::new() }
    }

    /// The passes in a file, and whether it is long. A wide file is one pass.
    pub fn read(&self, path: &Path, take: Take) -> Result<(Vec<Pass>, bool), Error> {
        let table = Table::open(path, KERNEL)?;
        let (mut passes, is_long) = match table.header().find(COUNTER_NAME) {
            Some(_) => (long::read(table, path.into(), &self.index)?, true),
            None => {
                let keeps = self.options.upstream_times || self.options.upstream_values;
                (vec![wide::read(table, path.into(), take, keeps, &self.index)?], false)
            }
        };
        // Of one counter among many passes' nothing can be told.
        for pass in passes.iter_mut().filter(|_| take == Take::All) {
            if is_dead(pass, &self.index)? {
                self.forget_counters(pass);
            }
        }
        Ok((passes, is_long))
    }

    /// Its launches and times stay.
    fn forget_counters(&self, pass: &mut Pass) {
        self.index.findings.note(Topic::Dead, &pass.path, 0, || {
            "has a pass in which every counter is zero, although waves ran; they are unknown".into()
        });
        let path = Arc::clone(&pass.path);
        let layout = self.index.add_layout(Layout {
            path,
            file: None,
            delimiter: None,
            counters: Vec::new(),
        });
        pass.sightings.iter_mut().for_each(|sighting| sighting.piece.layout = layout);
    }

    /// The passes in some files, and whether any is long. Empty files are noted and passed over.
    pub fn read_all(&self, paths: &[PathBuf], take: Take) -> Result<(Vec<Pass>, bool), Error> {
        let results: Vec<_> = paths.par_iter().map(|path| self.read(path, take)).collect();
        let mut all = Vec::new();
        let mut any_is_long = false;
        for (path, result) in paths.iter().zip(results) {
            let note = |topic, what: &str| {
                let what = || format!("{what}, so its pass is missing");
                self.index.findings.note(topic, &Arc::from(&**path), 1, what);
            };
            let (mut passes, is_long) = match result {
                Err(Error::Table(error)) if matches!(error.problem, Problem::Empty) => {
                    note(Topic::Blank, "should be a header, but the file is empty");
                    continue;
                }
                other => other?,
            };
            passes.retain(|pass| !pass.sightings.is_empty());
            if passes.is_empty() {
                note(Topic::File, "is followed by no dispatches");
            }
            all.extend(passes);
            any_is_long |= is_long;
        }
        Ok((all, any_is_long))
    }

    /// A wide file that was joined already lacks the level counters, and may have wrong times.
    fn complete_merged(mut self, mut merged: Pass, files: &Files) -> Opened {
        self.require_dispatches(std::slice::from_ref(&merged))?;
        let (levels, _) = self.read_all(&files.levels, Take::Accumulated)?;
        let mut timed = Vec::new();
        if let Some(timestamps) = self.timestamps(files)? {
            self.repair_times(&mut merged, &timestamps);
        } else if !self.options.upstream_times {
            // The merged file has the mean of these, which one slow pass distorts.
            timed = self.read_all(&files.passes, Take::Nothing)?.0;
        }
        let first_timed = if timed.is_empty() { 0 } else { 1 };
        let last_timed = if timed.is_empty() { 0 } else { levels.len() + timed.len() };
        let passes: Vec<_> = [merged].into_iter().chain(levels).chain(timed).collect();
        let mut dispatches = self.join(&passes, 0, first_timed..=last_timed, Rule::Median);
        dispatches.iter_mut().for_each(|dispatch| dispatch.pieces.reverse());
        self.finish(dispatches, Rule::Median)
    }

    fn timestamps(&self, files: &Files) -> Result<Option<Pass>, Error> {
        Ok(self.read_all(files.timestamps.as_slice(), Take::Nothing)?.0.pop())
    }

    fn repair_times(&mut self, pass: &mut Pass, timestamps: &Pass) {
        let file = pass.path.display();
        let mut warn = |code, message| self.warnings.push(Warning::of(code, message));
        let times = if pass.sightings.iter().all(|sighting| sighting.launch.time.is_none()) {
            let paired = join::pair(pass, timestamps, self.options.join, &self.index.findings);
            let times: Vec<_> = paired.into_iter().map(|found| found?.launch.time).collect();
            if times.iter().any(Option::is_some) {
                warn(
                    WarningCode::RepairedTimes,
                    format!("{file} has no times; timestamps.csv gave them"),
                );
            }
            times
        } else {
            let Some(times) = times::unshifted(pass, timestamps) else { return };
            let defect = format!(
                "{file} has the times of other dispatches, as after a filter in Omniperf 1.x"
            );
            if self.options.upstream_times {
                return warn(
                    WarningCode::DamagedTable,
                    format!("{defect}; --upstream-times keeps them"),
                );
            }
            warn(
                WarningCode::RepairedTimes,
                format!("{defect}; timestamps.csv gave the right ones"),
            );
            times
        };
        pass.sightings.iter_mut().zip(times).for_each(|(row, time)| row.launch.time = time);
    }

    fn join_wide(mut self, mut passes: Vec<Pass>, files: &Files) -> Opened {
        self.require_dispatches(&passes)?;
        let lead = fullest(&passes);
        let mut sightings = passes.iter().flat_map(|pass| &pass.sightings);
        if sightings.all(|sighting| sighting.launch.time.is_none())
            && let Some(timestamps) = self.timestamps(files)?
        {
            self.repair_times(&mut passes[lead], &timestamps);
        }
        let rule = if self.options.upstream_times { Rule::MeanOfTimestamps } else { Rule::Median };
        let mut dispatches = self.join(&passes, lead, 0..=passes.len(), rule);
        // Of wide passes that share a counter, the first gives its value.
        dispatches.iter_mut().for_each(|dispatch| dispatch.pieces.reverse());
        self.finish(dispatches, rule)
    }

    /// Joins the passes of each process. Dispatches are numbered from 0, and GPUs by their rank.
    pub fn join_long(
        mut self,
        processes: &[Vec<Pass>],
        multiplexing: Option<Multiplexing>,
    ) -> Opened {
        let first = processes.first().map_or(&[][..], Vec::as_slice);
        self.require_dispatches(first)?;
        let rule = if self.options.upstream_times { Rule::FirstPass } else { Rule::Median };
        let mut dispatches = Vec::new();
        for passes in processes {
            let mut ids = HashSet::new();
            let mut sightings = passes.iter().flat_map(|pass| &pass.sightings);
            let took_turns = (passes.len() > 1 || multiplexing.is_some())
                && sightings.all(|sighting| ids.insert(sighting.launch.id));
            dispatches.extend(if took_turns {
                self.interleave(passes, multiplexing)
            } else {
                self.join(passes, fullest(passes), 0..=passes.len(), rule)
            });
        }
        let gpus: BTreeSet<u64> = dispatches.iter().map(|dispatch| dispatch.gpu).collect();
        let gpus = Vec::from_iter(gpus);
        for (dispatch, id) in dispatches.iter_mut().zip(0..) {
            dispatch.id = id;
            dispatch.gpu = gpus.partition_point(|&gpu| gpu < dispatch.gpu) as u64;
        }
        self.finish(dispatches, rule)
    }

    /// The dispatches of one run, of which each has the counters of one pass.
    fn interleave(&mut self, passes: &[Pass], multiplexing: Option<Multiplexing>) -> Vec<Joined> {
        let numbered = passes.iter().enumerate();
        let all = numbered.flat_map(|(set, pass)| pass.sightings.iter().map(move |row| (row, set)));
        let mut all: Vec<_> = all.collect();
        all.sort_by_key(|(sighting, _)| sighting.launch.id);
        let alone = |&(sighting, _): &(&Sighting, usize)| Joined {
            duration_ns: Rule::Median.duration(sighting.launch.time.as_slice()),
            pieces: vec![sighting.piece],
            ..unjoined(sighting)
        };
        let mut dispatches: Vec<_> = all.iter().map(alone).collect();
        let sets: Vec<_> = all.iter().map(|&(_, set)| set).collect();
        self.warnings.extend(match multiplexing {
            Some(how) => multiplex::impute(&mut dispatches, &sets, how),
            None => vec![Warning::new(
                WarningKind::MissingData,
                "dispatches hold different counters, but no profiling_config.yaml says that the run \
                 was multiplexed; each has only its own",
            )],
        });
        dispatches
    }

    /// The dispatches of `passes[lead]`, with the times of the passes in `timed`.
    fn join(
        &self,
        passes: &[Pass],
        lead: usize,
        timed: std::ops::RangeInclusive<usize>,
        rule: Rule,
    ) -> Vec<Joined> {
        let lead = &passes[lead];
        let pair = |pass| join::pair(lead, pass, self.options.join, &self.index.findings);
        let paired: Vec<_> = passes.iter().map(pair).collect();
        let mut times = Vec::new();
        let join = |(position, sighting): (usize, &Sighting)| {
            let found = paired.iter().map(|pass| pass[position]);
            let timed = found.clone().enumerate().filter(|(pass, _)| timed.contains(pass));
            times.clear();
            times.extend(timed.filter_map(|(_, found)| found?.launch.time));
            if times.is_empty() {
                times.extend(sighting.launch.time);
            }
            let mut pieces = Vec::with_capacity(passes.len());
            pieces.extend(found.flatten().map(|found| found.piece));
            let duration_ns = rule.duration(&times);
            let spread = times::wide_spread(&times);
            Joined { duration_ns, spread, pieces, ..unjoined(sighting) }
        };
        lead.sightings.iter().enumerate().map(join).collect()
    }

    fn require_dispatches(&self, passes: &[Pass]) -> Result<(), Error> {
        if passes.iter().any(|pass| !pass.sightings.is_empty()) {
            return Ok(());
        }
        let blank = self.index.findings.first(Topic::Blank);
        Err(match self.index.findings.first(Topic::Row).or(blank) {
            Some(damage) => Error::invalid(self.root, format!("no row can be read: {damage}")),
            None => Error::EmptyRun(self.root.to_owned()),
        })
    }

    fn finish(mut self, dispatches: Vec<Joined>, rule: Rule) -> Opened {
        let mut warnings = self.index.findings.take();
        warnings.append(&mut self.warnings);
        warnings.extend(times::warnings(&dispatches, &self.index, rule));
        Ok((Source::new(self.index, dispatches), warnings))
    }
}

pub(super) type Opened = Result<(Source, Vec<Warning>), Error>;

/// The first of the passes that saw the most dispatches.
fn fullest(passes: &[Pass]) -> usize {
    (0..passes.len()).rev().max_by_key(|&pass| passes[pass].sightings.len()).unwrap_or(0)
}

fn unjoined(Sighting { launch, piece }: &Sighting) -> Joined {
    Joined {
        id: launch.id,
        gpu: launch.shape.gpu,
        shape: launch.shape.clone(),
        start_ns: launch.time.map(|time| time.start as u64),
        duration_ns: f64::NAN,
        spread: None,
        origin: *piece,
        pieces: Vec::new(),
    }
}
