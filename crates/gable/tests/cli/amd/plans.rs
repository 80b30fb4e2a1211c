//! The plans for AMD's architectures, which need no GPU.

use std::collections::{BTreeMap, BTreeSet};

use gable_collect::amd::Hardware;
use gable_collect::profile::Counters;
use gable_metrics::Catalogue;
use proptest::prelude::*;
use serde_json::Value;

use crate::{gable, stderr_of, stdout_of};

const CDNA: [&str; 4] = ["gfx908", "gfx90a", "gfx942", "gfx950"];

pub fn plan(arch: &str, flags: &str) -> Vec<Vec<String>> {
    let mut command = gable();
    command.args(["profile", "--format", "json", "--plan", arch]).args(flags.split_whitespace());
    let plan: Value = serde_json::from_str(&stdout_of(&mut command)).unwrap();
    let counters = |pass: &Value| serde_json::from_value(pass["counters"].clone()).unwrap();
    plan["passes"].as_array().unwrap().iter().map(counters).collect()
}

#[test]
fn full_plans_take_few_passes_and_sets_take_one() {
    assert_eq!(CDNA.map(|arch| plan(arch, "").len()), [10, 13, 13, 15]);
    assert_eq!(CDNA.map(|arch| plan(arch, "-b roof").len()), [2, 3, 3, 3]);
    assert_eq!(plan("gfx950", "--membw-analysis").len(), 16);
    let sets = stdout_of(gable().args(["profile", "--list-sets", "gfx942"]));
    let names = Vec::from_iter(sets.lines().skip(1).filter_map(|line| line.split(' ').next()));
    assert_eq!(names.len(), 4);
    for (set, arch) in
        names.iter().flat_map(|set| ["gfx90a", "gfx950", "gfx1151"].map(|it| (set, it)))
    {
        assert_eq!(plan(arch, &format!("--set {set}")).len(), 1, "{set} on {arch}");
    }
    assert!(
        stderr_of(gable().args(["profile", "--plan", "gfx906"]), 1).contains("it can for gfx908")
    );
}

#[test]
fn hit_rates_and_latencies_come_from_one_pass() {
    for arch in &CDNA[1..] {
        let passes = plan(arch, "");
        for ratio in [
            ["TCC_HIT_sum", "TCC_MISS_sum"],
            ["SQ_WAIT_ANY", "SQ_WAVE_CYCLES"],
            ["SQ_LDS_BANK_CONFLICT", "SQ_LDS_IDX_ACTIVE"],
            ["SQ_INST_LEVEL_LDS_ACCUM", "SQ_INSTS_LDS"],
            ["SQ_IFETCH_LEVEL_ACCUM", "SQ_IFETCH"],
            ["CPC_CPC_STAT_BUSY", "CPC_CPC_STAT_IDLE"],
        ] {
            let has_both =
                |pass: &Vec<String>| ratio.iter().all(|name| pass.iter().any(|it| it == name));
            assert!(passes.iter().any(has_both), "{ratio:?} on {arch}");
        }
    }
}

/// What a counter is, whichever way the fabric is spelled.
fn plain(counter: &str) -> String {
    counter.replace("_EA0_", "_EA_")
}

proptest! {
    #![proptest_config(gable_testkit::seeded(24))]

    #[test]
    fn no_choice_of_panels_overfills_a_block_or_loses_a_counter(
        arch in prop::sample::select(&CDNA[..]),
        chosen: u32,
    ) {
        let catalogue = Catalogue::built_in(arch).unwrap();
        let panels = catalogue.panels.iter().filter(|panel| chosen >> panel.number & 1 == 1);
        let ids = Vec::from_iter(panels.map(|panel| panel.number.to_string()));
        let counters = Counters { groups: catalogue.counter_groups(&ids).unwrap(), ..Counters::default() };
        let passes = Hardware::of(arch).unwrap().plan(&counters).passes;

        let mut planned = Vec::from_iter(passes.concat().iter().map(|name| plain(name)));
        planned.sort();
        let needed = BTreeSet::from_iter(counters.all().iter().map(|name| plain(name)));
        prop_assert_eq!(planned, Vec::from_iter(needed));
        let slots = BTreeMap::from([("SQ", 8), ("TCP", 4), ("TCC", 4), ("SPI", 6)]);
        for pass in &passes {
            let mut events = BTreeMap::<_, BTreeSet<_>>::new();
            for name in pass {
                let block = events.entry(name.split('_').next().unwrap().replace("SQC", "SQ")).or_default();
                block.insert(plain(name).replace("_sum", "").replace("[*]", ""));
                block.extend(name.strip_suffix("_ACCUM").map(|level| format!("{level} itself")));
            }
            for (block, events) in events {
                prop_assert!(events.len() <= *slots.get(&*block).unwrap_or(&2), "{:?}", events);
            }
        }
    }
}
