//! Plans for one run, in which a kernel may meet only some passes. The first ones give its verdict.

use std::collections::BTreeSet;

use super::hardware::Hardware;
use crate::profile::{Counters, Plan};

type Names = BTreeSet<String>;

/// Passes, the most telling first.
pub(super) struct Ranked {
    pub plan: Plan,
    /// How many of them have counters that verdicts rest on.
    pub telling: usize,
}

impl Hardware {
    /// Passes with all of `counters`.
    pub(super) fn ranked_plan(&self, counters: &Counters) -> Ranked {
        let whole = self.plan(counters);
        let mut packer = Packer::new(self, &whole);
        for group in &counters.telling {
            packer.place_somehow(group);
        }
        let telling = packer.passes.len();
        counters.groups.iter().for_each(|group| _ = packer.place_whole(group));
        let rest = counters.groups.iter().map(|group| group & &packer.waiting);
        let rest = self.plan(&Counters { groups: rest.collect(), ..Counters::default() });
        let passes = packer.passes.into_iter().map(Vec::from_iter).chain(rest.passes).collect();
        Ranked { plan: Plan { passes, ..whole }, telling }
    }

    /// The one pass that settles the most. A metric that does not fit whole would only take room.
    pub(super) fn most_telling_pass(&self, counters: &Counters) -> Vec<String> {
        let mut packer = Packer::new(self, &self.plan(counters));
        packer.passes.push(Names::new());
        counters.telling.iter().chain(&counters.groups).for_each(|it| _ = packer.place_whole(it));
        packer.passes.into_iter().flatten().collect()
    }
}

/// Puts counters into the first pass that has room for them.
struct Packer<'a> {
    hardware: &'a Hardware,
    /// Those that are wanted, and have no place yet.
    waiting: Names,
    passes: Vec<Names>,
}

impl<'a> Packer<'a> {
    fn new(hardware: &'a Hardware, whole: &Plan) -> Self {
        Self { hardware, waiting: whole.passes.concat().into_iter().collect(), passes: Vec::new() }
    }

    /// Whether all that waits of a group has found room in one pass.
    fn place_whole(&mut self, group: &Names) -> bool {
        let own = group & &self.waiting;
        let has_room = |pass: &&mut Names| self.hardware.fewest_passes(pass.union(&own)) <= 1;
        if let Some(pass) = self.passes.iter_mut().find(has_room) {
            self.waiting.retain(|name| !own.contains(name));
            pass.extend(own);
            return true;
        }
        own.is_empty()
    }

    /// Adds a pass where that is needed, and divides a group that is too large for one.
    fn place_somehow(&mut self, group: &Names) {
        if self.place_whole(group) {
            return;
        }
        let own = group & &self.waiting;
        if own.len() > 1 && self.hardware.fewest_passes(own.iter()) > 1 {
            own.into_iter().for_each(|name| self.place_somehow(&[name].into()));
        } else {
            self.passes.push(Names::new());
            self.place_whole(&own);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counters(groups: &[&str], telling: &[&str]) -> Counters {
        let names = |group: &&str| group.split(' ').map(String::from).collect();
        Counters {
            suggestions: None,
            groups: groups.iter().map(names).collect(),
            telling: telling.iter().map(names).collect(),
        }
    }

    #[test]
    fn what_is_telling_comes_first_and_what_is_not_wanted_is_left_out() {
        let hardware = Hardware::of("gfx942").unwrap();
        let large = "TD_A TD_B TD_C";
        let groups = ["TA_A TA_B", "TA_C TA_D", "TA_E TA_F", large, "TD_D"];
        let counters = counters(&groups, &[large, "TA_E TA_F", "SQ_UNWANTED"]);
        let Ranked { plan, telling } = hardware.ranked_plan(&counters);
        let passes = Vec::from_iter(plan.passes.iter().map(|pass| pass.join(" ")));
        assert_eq!(passes, ["TA_E TA_F TD_A TD_B", "TA_A TA_B TD_C TD_D", "TA_C TA_D"]);
        assert_eq!(telling, 2);
        assert_eq!(hardware.most_telling_pass(&counters), ["TA_E", "TA_F", "TD_D"]);
    }
}
