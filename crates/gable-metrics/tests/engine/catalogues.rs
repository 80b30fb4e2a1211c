use gable_metrics::{Catalogue, Source};
use proptest::prelude::*;

use crate::toy_catalogue;

const ARCHITECTURES: [&str; 9] =
    ["gfx906", "gfx908", "gfx90a", "gfx940", "gfx941", "gfx942", "gfx950", "gfx1151", "sm_90"];

#[test]
fn every_built_in_metric_has_a_description() {
    for arch in ARCHITECTURES {
        let catalogue = Catalogue::built_in(arch).unwrap();
        let rows =
            catalogue.panels.iter().flat_map(|panel| &panel.tables).flat_map(|table| &table.rows);
        let bare: Vec<_> =
            rows.filter(|row| row.description().trim().is_empty()).map(|row| &row.title).collect();
        assert!(!catalogue.panels.is_empty() && bare.is_empty(), "{arch}: {bare:?}");
    }
}

#[test]
fn a_metric_knows_its_counters_on_each_architecture() {
    let text = r#"
        let reads = NEW_READS
        let reads on gfx908 = OLD_READS
        let writes not on toys = OLD_WRITES
        let writes on toys = WRITES[channel]
        let per_wave = WAVES
        panel 40 mine "Mine" table 1 "T"
          "Elsewhere" on gfx908 = OTHER
          "Reads" = reads / duration_ns
          "Writes" = all_channels(writes) / norm"#;
    let catalogue = toy_catalogue(text).unwrap();
    let counters = |block: &str| Vec::from_iter(catalogue.counters(&[block.to_owned()]).unwrap());
    assert_eq!(counters("40.1.0"), ["NEW_READS"]);
    assert_eq!(counters("mine"), ["NEW_READS", "WAVES", "WRITES[*]"]);
    assert!(
        catalogue
            .counters(&["40.1.2".to_owned()])
            .unwrap_err()
            .to_string()
            .contains("--list-metrics")
    );
}

#[test]
fn an_optional_panel_is_counted_only_when_it_is_named() {
    let catalogue =
        toy_catalogue(r#"panel 40 dear "Dear" optional table 1 "T" "R" = DEAR"#).unwrap();
    let has_it = |blocks: &[String]| catalogue.counters(blocks).unwrap().contains("DEAR");
    assert!(has_it(&["dear".into()]) && !has_it(&[]));
}

#[test]
fn mistakes_are_refused_with_their_place() {
    let chain: String =
        (0..2000).map(|link| format!("let q{link} = q{} + 1\n", link + 1)).collect();
    for (text, cause) in [
        ("let a = b + 1", "`b` is not defined"),
        ("let a = b let b = a", "depends on itself"),
        ("let a on gfx9000 = 1", "declares `gfx9000`"),
        ("\"Row\" = 1", "needs a `table`"),
        ("table 1 \"T\"", "needs a `panel`"),
        ("finding f \"F\" when 1 say \"{nothing}\"", "`nothing` is not defined"),
        ("limiter l is slow \"L\" when 1", "`memory`, `compute`"),
        (&format!("{chain}let q2000 = 1"), "levels deep"),
    ] {
        let message = toy_catalogue(text).unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains("toy.gable:"), "{message}");
    }
    assert!(Catalogue::built_in("gfx1").unwrap_err().to_string().contains("gfx942"));
}

const WORDS: [&str; 24] = [
    "let",
    "x",
    "X",
    "=",
    "1",
    "panel",
    "table",
    "\"T\"",
    "\"{x}\"",
    "columns",
    "avg",
    "per",
    "channel",
    "on",
    "toy",
    "finding",
    "when",
    "say",
    "peak",
    "+",
    "-- é\n",
    "\npanel 1 p \"P\" table 1 \"T\"",
    "\nlet x = X",
    "\n\"R\" = x",
];

proptest! {
    #![proptest_config(gable_testkit::seeded(60))]

    #[test]
    fn any_statements_load_or_name_their_place(words in prop::collection::vec(prop::sample::select(&WORDS[..]), 0..8)) {
        if let Err(error) = toy_catalogue(&words.join(" ")) {
            prop_assert!(error.to_string().contains("toy.gable"), "{error}");
        }
    }

    #[test]
    fn a_cut_yaml_panel_loads_or_names_its_file(length in 0..300usize) {
        let panel = include_str!("panel.yaml");
        if let Err(error) = Catalogue::extended("gfx942", &[], &[Source::new("mine.yaml", &panel[..length])]) {
            prop_assert!(error.to_string().contains("mine.yaml"), "{error}");
        }
    }
}
