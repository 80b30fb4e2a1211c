//! Packs counters into passes, given only a test of whether some counters fit one.
//!
//! The test costs milliseconds, so counters are offered in runs, and answers are remembered.

use std::collections::{BTreeSet, HashMap};

use gable_cupti::Error;

/// How many passes some counters take together; `None` if the chip lacks one.
pub(super) type PassCount<'a> = &'a dyn Fn(&[&str]) -> Result<Option<usize>, Error>;

/// The counters of each pass.
pub(super) type Packing<'a> = Vec<Vec<&'a str>>;

/// How often a packing is taken apart and refilled in search of a shorter one.
const REFILLS: usize = 6;

pub(super) struct Packer<'a> {
    ask: PassCount<'a>,
    answers: HashMap<Vec<&'a str>, Option<usize>>,
}

impl<'a> Packer<'a> {
    pub(super) fn new(ask: PassCount<'a>) -> Self {
        Self { ask, answers: HashMap::new() }
    }

    fn passes(&mut self, counters: &[&'a str]) -> Result<Option<usize>, Error> {
        let mut counters = counters.to_vec();
        // The order can change CUPTI's answer, and passes are run in order of name.
        counters.sort_unstable();
        if let Some(&known) = self.answers.get(&counters) {
            return Ok(known);
        }
        let answer = (self.ask)(&counters)?;
        self.answers.insert(counters, answer);
        Ok(answer)
    }

    pub(super) fn fits(&mut self, counters: &[&'a str]) -> Result<bool, Error> {
        Ok(self.passes(counters)? == Some(1))
    }

    /// Those of `counters` that the chip lacks, or cannot give in one pass.
    pub(super) fn impossible(&mut self, counters: &[&'a str]) -> Result<Vec<&'a str>, Error> {
        if counters.is_empty() || self.fits(counters)? {
            return Ok(Vec::new());
        }
        if let [counter] = counters {
            return Ok(vec![counter]);
        }
        let (front, back) = counters.split_at(counters.len() / 2);
        Ok([self.impossible(front)?, self.impossible(back)?].concat())
    }

    /// Adds to `pass` each of `counters` that there is still room for, and gives the others.
    pub(super) fn fill(
        &mut self,
        pass: &mut Vec<&'a str>,
        counters: &[&'a str],
    ) -> Result<Vec<&'a str>, Error> {
        let mut left = Vec::new();
        // Neighbours by name mostly share their fate, so the step grows while they fit.
        let mut rest = counters;
        let mut step = 1;
        while !rest.is_empty() {
            let (run, after) = rest.split_at(step.min(rest.len()));
            if self.fits(&[pass, run].concat())? {
                pass.extend(run);
                rest = after;
                step = 2 * run.len();
            } else if let [counter] = run {
                left.push(*counter);
                rest = after;
            } else {
                step = 1;
            }
        }
        Ok(left)
    }

    /// Every counter must be possible alone.
    fn first_fit(&mut self, mut counters: Vec<&'a str>) -> Result<Packing<'a>, Error> {
        let mut packing = Vec::new();
        while let Some((&first, rest)) = counters.split_first() {
            let mut pass = vec![first];
            counters = self.fill(&mut pass, rest)?;
            packing.push(pass);
        }
        Ok(packing)
    }

    /// The shortest packing found. The search ends at CUPTI's own count for all the counters,
    /// which it reaches by also splitting single counters over passes.
    pub(super) fn pack(&mut self, counters: &[&'a str]) -> Result<Packing<'a>, Error> {
        let mut best = self.first_fit(counters.to_vec())?;
        let fewest = if best.len() > 2 { self.passes(counters)?.unwrap_or(0) } else { 2 };
        let mut latest = best.clone();
        for refill in 0..REFILLS {
            if best.len() <= fewest {
                break;
            }
            // What came last was hardest to place, so it goes first.
            if refill % 2 == 0 {
                latest.reverse()
            } else {
                latest.rotate_right(1)
            }
            latest = self.first_fit(latest.concat())?;
            if latest.len() < best.len() {
                best = latest.clone();
            }
        }
        Ok(best)
    }

    /// Brings each group into one pass, if there is room and no group that is whole gets split.
    /// Earlier groups come first.
    pub(super) fn gather(
        &mut self,
        packing: &mut Packing<'a>,
        groups: &[BTreeSet<&'a str>],
    ) -> Result<(), Error> {
        let mut whole: Vec<&BTreeSet<_>> = Vec::new();
        for group in groups {
            // Whole groups that share a counter with this one must move along with it.
            let mut moving = group.clone();
            while let Some(tied) =
                whole.iter().find(|it| !it.is_disjoint(&moving) && !it.is_subset(&moving))
            {
                moving.extend(*tied);
            }
            if self.bring_together(packing, &moving)? {
                whole.push(group);
            }
        }
        packing.retain(|pass| !pass.is_empty());
        Ok(())
    }

    fn bring_together(
        &mut self,
        packing: &mut Packing<'a>,
        moving: &BTreeSet<&'a str>,
    ) -> Result<bool, Error> {
        let held = |pass: &Vec<&str>| pass.iter().filter(|it| moving.contains(*it)).count();
        if packing.iter().any(|pass| held(pass) == moving.len()) {
            return Ok(true);
        }
        if !self.fits(&Vec::from_iter(moving.iter().copied()))? {
            return Ok(false);
        }
        let without = |pass: &Vec<&'a str>| -> Vec<_> {
            pass.iter().copied().filter(|counter| !moving.contains(counter)).collect()
        };
        let mut homes = Vec::from_iter(0..packing.len());
        homes.sort_by_key(|&home| std::cmp::Reverse(held(&packing[home])));
        'homes: for home in homes {
            let mut changed: Packing<'a> = packing.iter().map(without).collect();
            changed[home].extend(moving);
            if !self.fits(&changed[home])? {
                continue;
            }
            // CUPTI does not promise that a part of what fits also fits.
            for pass in changed.iter().filter(|pass| !pass.is_empty()) {
                if !self.fits(pass)? {
                    continue 'homes;
                }
            }
            *packing = changed;
            return Ok(true);
        }
        Ok(false)
    }
}
