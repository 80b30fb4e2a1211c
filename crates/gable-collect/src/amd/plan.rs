//! Packs counters into the fewest passes, and then keeps those of a metric together.
//!
//! Blocks do not compete for slots, so the fullest block sets the number of passes. Within that
//! number, any counter can trade places with another of its block.

use std::collections::{BTreeMap, BTreeSet};

use super::hardware::{Hardware, block, event, level};
use crate::profile::{Counters, Plan};

/// The counters that one event gives, and so the unit of planning.
struct Unit {
    block: String,
    /// A level takes two slots, and only one is accumulated in a pass.
    is_level: bool,
    counters: BTreeSet<String>,
    /// The metrics that need it.
    metrics: Vec<usize>,
}

/// The units of a metric, and what it is worth that they share a pass.
struct Metric {
    units: Vec<usize>,
    weight: u64,
}

impl Hardware {
    /// The passes that give `counters`. Of two spellings of a counter, it takes this architecture's.
    pub fn plan(&self, counters: &Counters) -> Plan {
        let all = counters.all();
        let is_second_spelling = |counter: &String| {
            let spelling = self.spelling(counter);
            spelling != *counter && all.contains(&spelling)
        };
        let wanted = all.iter().filter(|counter| !is_second_spelling(counter)).cloned();
        let (wanted, unavailable): (Vec<_>, _) = wanted.partition(|name| self.can_count(name));
        let mut packing = Packing::new(self, &wanted, counters);
        packing.improve();
        Plan { passes: packing.passes(), unavailable, ..Plan::default() }
    }

    /// How many passes these counters need, all of which it can count.
    pub(super) fn fewest_passes<'a>(&self, counters: impl Iterator<Item = &'a String>) -> usize {
        let events = BTreeSet::from_iter(counters.map(|counter| self.spelling(event(counter))));
        let mut needs = BTreeMap::<&str, usize>::new();
        for event in &events {
            *needs.entry(block(event)).or_default() += 1 + usize::from(level(event).is_some());
        }
        let levels = events.iter().filter_map(|event| level(event)).count();
        needs.iter().map(|(block, need)| need.div_ceil(self.slots(block))).fold(levels, usize::max)
    }
}

struct Packing {
    units: Vec<Unit>,
    metrics: Vec<Metric>,
    /// Every slot that no level holds: its pass, and the unit in it. By block.
    slots: BTreeMap<String, Vec<(usize, Option<usize>)>>,
    /// The pass of each unit.
    places: Vec<usize>,
    pass_count: usize,
}

impl Packing {
    fn new(hardware: &Hardware, wanted: &[String], counters: &Counters) -> Self {
        let (units, metrics) = units_and_metrics(hardware, wanted, counters);
        let blocks = BTreeSet::from_iter(units.iter().map(|unit| &*unit.block));
        let levels = Vec::from_iter((0..units.len()).filter(|&unit| units[unit].is_level));
        let pass_count = hardware.fewest_passes(wanted.iter());

        let mut slots = BTreeMap::<_, Vec<_>>::new();
        for block in blocks {
            let in_pass = |pass: usize| {
                let has_level = levels.get(pass).is_some_and(|&unit| units[unit].block == block);
                vec![(pass, None); hardware.slots(block) - 2 * usize::from(has_level)]
            };
            slots.insert(block.to_owned(), (0..pass_count).flat_map(in_pass).collect());
        }
        let mut packing =
            Self { places: vec![usize::MAX; units.len()], units, metrics, slots, pass_count };
        levels.iter().enumerate().for_each(|(pass, &unit)| packing.places[unit] = pass);
        packing.fill();
        packing
    }

    /// Places the metrics whole, by weight, where there is room; and then the units that are left.
    fn fill(&mut self) {
        let mut order = Vec::from_iter(self.metrics.iter().map(|it| (it.weight, it.units.clone())));
        order.sort_by_key(|(weight, units)| (std::cmp::Reverse(*weight), units.len()));
        let singles = (0..self.units.len()).map(|unit| vec![unit]);
        for units in order.into_iter().map(|(_, units)| units).chain(singles) {
            if let Some(pass) = (0..self.pass_count).find(|&pass| self.can_take(pass, &units)) {
                units.iter().for_each(|&unit| self.put(unit, pass));
            }
        }
    }

    fn can_take(&self, pass: usize, units: &[usize]) -> bool {
        let waiting = || units.iter().filter(|&&unit| self.places[unit] == usize::MAX);
        units.iter().all(|&unit| [pass, usize::MAX].contains(&self.places[unit]))
            && waiting().all(|&unit| {
                let block = &self.units[unit].block;
                let free = self.slots[block].iter().filter(|slot| **slot == (pass, None)).count();
                waiting().filter(|&&other| self.units[other].block == *block).count() <= free
            })
    }

    fn put(&mut self, unit: usize, pass: usize) {
        let mut slots = self.slots.get_mut(&self.units[unit].block).into_iter().flatten();
        if self.places[unit] != pass
            && let Some(slot) = slots.find(|slot| **slot == (pass, None))
        {
            slot.1 = Some(unit);
            self.places[unit] = pass;
        }
    }

    /// Exchanges the contents of two slots for as long as that unites more than it parts.
    fn improve(&mut self) {
        let mut blocks = std::mem::take(&mut self.slots);
        while blocks.values_mut().map(|slots| self.improve_block(slots)).sum::<usize>() > 0 {}
        self.slots = blocks;
    }

    fn improve_block(&mut self, slots: &mut [(usize, Option<usize>)]) -> usize {
        let mut exchanges = 0;
        for (a, b) in (0..slots.len()).flat_map(|b| (0..b).map(move |a| (a, b))) {
            let (pass_a, unit_a) = slots[a];
            let (pass_b, unit_b) = slots[b];
            if pass_a == pass_b || unit_a == unit_b {
                continue;
            }
            let units = || unit_a.into_iter().chain(unit_b);
            let touched =
                BTreeSet::from_iter(units().flat_map(|it| self.units[it].metrics.clone()));
            let before = self.worth(&touched);
            let mut place = |a, b| {
                unit_a.into_iter().for_each(|unit| self.places[unit] = a);
                unit_b.into_iter().for_each(|unit| self.places[unit] = b);
                self.worth(&touched)
            };
            if place(pass_b, pass_a) > before {
                slots[a].1 = unit_b;
                slots[b].1 = unit_a;
                exchanges += 1;
            } else {
                place(pass_a, pass_b);
            }
        }
        exchanges
    }

    fn worth(&self, metrics: &BTreeSet<usize>) -> u64 {
        let is_whole = |metric: &&Metric| {
            metric.units.iter().all(|&unit| self.places[unit] == self.places[metric.units[0]])
        };
        metrics.iter().map(|&at| &self.metrics[at]).filter(is_whole).map(|it| it.weight).sum()
    }

    fn passes(&self) -> Vec<Vec<String>> {
        let mut passes = vec![Vec::new(); self.pass_count];
        for (unit, &pass) in self.units.iter().zip(&self.places) {
            passes[pass].extend(unit.counters.iter().cloned());
        }
        passes
    }
}

fn units_and_metrics(
    hardware: &Hardware,
    wanted: &[String],
    counters: &Counters,
) -> (Vec<Unit>, Vec<Metric>) {
    let key = |counter: &str| hardware.spelling(event(counter));
    let mut by_event = BTreeMap::<_, BTreeSet<_>>::new();
    for counter in wanted {
        by_event.entry(key(counter)).or_default().insert(counter.clone());
    }
    let events = Vec::from_iter(by_event.keys().cloned());
    let unit = |(event, counters): (String, _)| Unit {
        block: block(&event).into(),
        is_level: level(&event).is_some(),
        counters,
        metrics: Vec::new(),
    };
    let mut units = Vec::from_iter(by_event.into_iter().map(unit));
    let mut metrics = Vec::new();
    for (rank, group) in counters.groups.iter().enumerate() {
        let found = group.iter().filter_map(|counter| events.binary_search(&key(counter)).ok());
        let own = Vec::from_iter(BTreeSet::from_iter(found));
        if own.len() > 1 {
            // Most metrics divide by the GPU's cycles, which differ little between passes and
            // could never be with them all. Those that come first, the verdict's, decide ties.
            let is_rate = own.iter().any(|&unit| units[unit].block == "GRBM");
            // A level cannot move, so its divisor must come to it before the pass is full.
            let has_level = own.iter().any(|&unit| units[unit].is_level);
            let kind = match (is_rate, has_level) {
                (true, _) => 1,
                (_, false) => 4,
                (_, true) => 8,
            };
            let count = counters.groups.len() as u64;
            let weight = (2 * count - rank as u64) * kind;
            own.iter().for_each(|&unit| units[unit].metrics.push(metrics.len()));
            metrics.push(Metric { units: own, weight });
        }
    }
    (units, metrics)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn plan(arch: &str, groups: &[&str]) -> Vec<String> {
        let groups = groups.iter().map(|group| group.split(' ').map(String::from).collect());
        let plan = Hardware::of(arch)
            .unwrap()
            .plan(&Counters { groups: groups.collect(), ..Counters::default() });
        plan.passes.iter().map(|pass| pass.join(" ")).collect()
    }

    #[test]
    fn a_ratio_shares_a_pass_unless_that_takes_another() {
        assert_eq!(plan("gfx942", &["TA_A TA_C", "TA_B TA_D"]), ["TA_A TA_C", "TA_B TA_D"]);
        assert_eq!(plan("gfx942", &["TD_A TD_B", "TD_B TD_C", "TD_C TD_A", "TD_D"]).len(), 2);
    }

    #[test]
    fn each_architecture_gets_its_own_spelling() {
        let both = ["TCC_EA_RDREQ_sum TCC_EA0_RDREQ_sum TCC_EA_ATOMIC[*] TCC_EA0_ATOMIC[*]"];
        assert_eq!(plan("gfx908", &both), ["TCC_EA0_ATOMIC[*] TCC_EA_RDREQ_sum"]);
        assert_eq!(plan("gfx90a", &both), ["TCC_EA_ATOMIC[*] TCC_EA_RDREQ_sum"]);
    }

    const COUNTER: &str = r"(SQC?_[A-T]|SQ_[A-F]_ACCUM|TCC_[A-H](_sum|\[\*\])|(TA|GRBM|NO)_[A-E])";

    proptest! {
        #![proptest_config(gable_testkit::seeded(128))]

        #[test]
        fn no_counter_is_lost_no_block_overflows_and_no_pass_is_spare(
            groups in prop::collection::vec(prop::collection::btree_set(COUNTER, 1..5), 0..24)
        ) {
            let counters = Counters { groups, ..Counters::default() };
            let plan = Hardware::of("gfx942").unwrap().plan(&counters);
            let mut placed = [plan.passes.concat(), plan.unavailable.clone()].concat();
            placed.sort();
            prop_assert_eq!(placed, counters.all());
            prop_assert!(plan.unavailable.iter().all(|name| name.starts_with("NO_")));

            let levels = |names: &[String]| names.iter().filter(|n| n.ends_with("_ACCUM")).count();
            let passes_needed = |names: &[String]| {
                let need = |(start, slots): (&str, usize)| {
                    let own = names.iter().filter(|name| name.starts_with(start));
                    let events = own.map(|name| name.replace("_sum", "").replace("[*]", ""));
                    let second_slots = if start == "SQ" { levels(names) } else { 0 };
                    (BTreeSet::from_iter(events).len() + second_slots).div_ceil(slots)
                };
                let needs = [("SQ", 8), ("TCC", 4), ("TA", 2), ("GRBM", 2)].map(need);
                needs.into_iter().fold(levels(names), usize::max)
            };
            prop_assert!(plan.passes.iter().all(|pass| passes_needed(pass) == 1));
            prop_assert_eq!(plan.passes.len(), passes_needed(&plan.passes.concat()));
        }
    }
}
