//! The views of a recording that has counters.

use std::path::Path;

use gable_testkit::{Browser, project_root, shared};
use serde_json::json;

use super::{address_with, check_every_view, go_to, is_in_window, open};
use crate::roofline::{HOSTILE, analyze, three_kernels, workload};

const VERDICT: &str = "#verdicts";

pub fn check(browser: &mut Browser, scratch: &Path) {
    advice_is_on_a_small_screen(browser, scratch);
    selecting_a_kernel_selects_it_everywhere(browser, scratch);
    the_roofline_switches_zooms_and_moves(browser, scratch);
    the_source_is_one_click_from_the_verdict(browser, scratch);
}

/// These try the data and not the browser, and take long, so one browser is enough.
pub fn check_other_data(browser: &mut Browser, scratch: &Path) {
    five_hundred_long_and_hostile_names_stay_text(browser, scratch);
    real_recordings_of_each_kind_fill_the_page(browser, scratch);
}

fn tab(browser: &mut Browser, title: &str) {
    browser.click_text(".tabs button", title);
}

fn first_kernel(browser: &mut Browser) {
    browser.click("#overview td.name a");
}

fn marker(subject: usize, level: usize) -> String {
    format!("[data-subject='{subject}'] .marker.level-{level}")
}

/// The first value in the row of this metric.
fn metric(browser: &mut Browser, name: &str) -> String {
    tab(browser, "Metrics");
    browser.type_into("#metrics .search input", name);
    browser.text("#panels td.number")
}

fn advice_is_on_a_small_screen(browser: &mut Browser, scratch: &Path) {
    let faults = project_root().join("crates/gable/tests/nvidia_recordings/faults");
    open(browser, scratch, &mut analyze(&faults, ""));
    browser.resize(1366, 650);
    let advice = "Add up within each warp or block first";
    assert!(
        browser.text(".fixes tbody tr").contains(advice)
            && is_in_window(browser, ".fixes tbody tr")
    );
    browser.screenshot("faults");
    browser.click(".fixes tbody tr");
    assert!(
        browser.text("#verdicts dd").starts_with(advice) && is_in_window(browser, "#verdicts dd")
    );
    browser.screenshot("verdict");
    browser.resize(1440, 900);

    // The search has these words in the meanings of many metrics that come earlier.
    for name in ["Occupancy", "L2 Hit Rate"] {
        metric(browser, &name.to_lowercase());
        let first = browser.text("#panels td:nth-child(2)").replace('_', " ");
        assert!(first.eq_ignore_ascii_case(name), "{first}");
    }
    browser.screenshot("metrics");
    check_every_view(browser, "faults");
}

fn selecting_a_kernel_selects_it_everywhere(browser: &mut Browser, scratch: &Path) {
    let directory = three_kernels();
    let page = open(browser, scratch, &mut analyze(directory.path(), ""));
    first_kernel(browser);
    assert_eq!(browser.text("#verdicts code"), "single");
    assert_eq!(metric(browser, "ai hbm"), "10.00");

    tab(browser, "Verdict");
    let place = browser.middle_of(&marker(1, 0));
    browser.hover_at(place);
    assert!(browser.text("#tooltip").contains("doubleRate400 GFLOP/sHBM100 FLOP/B"));
    browser.drag(place, place);
    assert_eq!(browser.text("#verdicts code"), "double");
    assert!(browser.text("#plot").contains("Peak VALU-FP64: 19.0 TFLOP/s"));
    tab(browser, "Memory");
    assert_eq!(browser.text("#traffic dd"), "400 GFLOP/s");
    browser.press("ArrowRight");
    assert_eq!(browser.text("#panels td.number"), "100.00");

    let address = address_with(browser, "tab=metrics");
    browser.visit_at(&page, &address);
    assert_eq!(browser.text("#panels td.number"), "100.00");
    browser.with_shown("#chosen", "found[0].focus()");
    browser.press("ArrowDown ArrowDown");
    assert_eq!(browser.text("#panels td.number"), "30.00");
    tab(browser, "Verdict");
    assert_eq!(browser.text("#verdicts h2"), "All kernels together");
    browser.travel(-2);
    tab(browser, "Verdict");
    assert!(
        browser
            .text("#plot-note")
            .contains("Kernel 2 is not plotted: it does no floating-point work")
    );
}

fn the_roofline_switches_zooms_and_moves(browser: &mut Browser, scratch: &Path) {
    let directory = three_kernels();
    let page = open(browser, scratch, &mut analyze(directory.path(), "-R FP32"));
    first_kernel(browser);
    let place = browser.middle_of(&marker(1, 0));
    let tick = browser.eval(
        "[...document.querySelectorAll('.axes text')].filter(one => one.textContent === '100')
            .map(one => one.getBoundingClientRect()).map(box => box.x + box.width / 2)[0]",
    );
    assert!(
        (tick.as_f64().unwrap() - place.0).abs() < 1.0,
        "100 FLOP/B is at {tick}, not {place:?}"
    );

    browser.click("#types [value=BF16]");
    browser.click("#levels [value='4']");
    let roofs = browser.eval(
        "[...document.querySelectorAll('text.roof')].map(one => one.textContent.split(':')[0])",
    );
    assert_eq!(
        roofs,
        json!(["HBM", "L2", "L1", "Peak MFMA-BF16", "Peak MFMA-FP32", "Peak VALU-FP32"])
    );

    let gap = |browser: &mut Browser| {
        browser.middle_of(&marker(1, 0)).0 - browser.middle_of(&marker(1, 2)).0
    };
    let fitted = gap(browser);
    let place = browser.middle_of(&marker(1, 0));
    browser.wheel(place, -100.0, true);
    assert!(gap(browser) > 1.2 * fitted);
    let place = browser.middle_of(&marker(1, 0));
    browser.drag(place, (place.0 - 50.0, place.1));
    assert!((browser.middle_of(&marker(1, 0)).0 - place.0 + 50.0).abs() < 1.0);
    assert!(browser.text(VERDICT).contains("single"), "a drag is not a click");
    browser.press("0");
    assert!((gap(browser) - fitted).abs() < 0.1);

    browser.press("n +");
    browser.type_into("#point-search", "doub");
    let state = |browser: &mut Browser| {
        (
            browser.texts(".axes text"),
            browser.text("#verdicts code"),
            browser.count(".faded .marker"),
        )
    };
    let before = state(browser);
    assert_eq!((before.1.as_str(), before.2 > 0), ("double", true));
    // Under the roofs of integers alone there are no points, and they have to come back.
    for name in ["I8", "FP32", "BF16", "FP64"] {
        browser.click(&format!("#types [value={name}]"));
    }
    assert_eq!(state(browser), before);
    let address = address_with(browser, "FP64");
    browser.visit_at(&page, &address);
    assert_eq!(state(browser), before);
    assert_eq!(browser.texts("#types label:has(:checked)"), ["FP64", "I8"]);
}

fn five_hundred_long_and_hostile_names_stay_text(browser: &mut Browser, scratch: &Path) {
    let names: Vec<_> = (0..499)
        .map(|index| format!("gemm<{}tile_{index}>", "long_argument, ".repeat(133)))
        .collect();
    let others = (0..)
        .zip(&names)
        .map(|(index, name)| (name.as_str(), 600 - index, 1 + index * index % 997, 0));
    let directory = workload(&[(HOSTILE, 900, 5, 0)].into_iter().chain(others).collect::<Vec<_>>());
    open(browser, scratch, &mut analyze(directory.path(), ""));
    first_kernel(browser);
    assert_eq!(browser.text("#verdicts code"), HOSTILE);
    assert_eq!(browser.count("#plot .marker"), 1500);
    browser.type_into("#find", "onload");
    assert_eq!(browser.texts("#search a"), [HOSTILE]);

    go_to(browser, "Kernels");
    assert_eq!(
        browser.with_shown("#kernels .name", "new Set(found.map(one => one.textContent)).size"),
        500
    );
    browser.type_into("#kernels .search input", "tile_498");
    browser.click("#kernels tbody tr");
    browser.click("#verdicts summary");
    assert_eq!(browser.text("#verdicts .full"), names[498]);
    browser.resize(500, 900);
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth"), true);
    browser.resize(1440, 900);
    assert_eq!(metric(browser, "duration"), "102,000.00");
    assert!(browser.text("#no-room").contains("-k 499"));
}

fn the_source_is_one_click_from_the_verdict(browser: &mut Browser, scratch: &Path) {
    const MARKUP: &str = "</summary><script>console.log(1)</script> `a` &amp;";
    let recordings = crate::lines::Recordings::new();
    recordings.edit("rerun/lines.json", |text| text.replace("__syncthreads();", MARKUP));
    open(browser, scratch, &mut recordings.gable("analyze rerun"));
    browser.click_text("#overview td a", "banks_fault");
    browser.click_text(".chain a", "Source");
    address_with(browser, "tab=source");
    assert!(browser.texts("#source .row").iter().any(|row| row.ends_with(MARKUP)));
    assert_eq!(browser.count("#source details[open]"), 0);
    browser.click_text("#source summary", "tile[threadIdx.x][row]");
    let line = browser.text("#source details[open]");
    assert!(line.contains("780 M") && line.contains("LDS") && !line.contains("LDG"), "{line}");
    browser.screenshot("source");
    browser.click_text(".chain a", "verdict");
    assert_eq!(browser.text("#verdicts code"), "banks_fault");
}

fn real_recordings_of_each_kind_fill_the_page(browser: &mut Browser, scratch: &Path) {
    let Some(corpus) = shared("corpus") else { return };
    open(
        browser,
        scratch,
        &mut analyze(&corpus.join("formats/1.x-rocblas_gemm4096-mi200"), "-k _SB_"),
    );
    first_kernel(browser);
    assert!(browser.text("#verdicts h2").starts_with("compute-bound"));
    assert_eq!(metric(browser, "AI HBM"), "111.89");

    for name in ["vcopy-mi100", "vcopy-rdna35-halo", "vcopy-mi300x"] {
        open(browser, scratch, &mut analyze(&corpus.join("workloads").join(name), ""));
        first_kernel(browser);
        tab(browser, "Memory");
        assert!(browser.count("#chart .flow dd") > 10, "{name}");
        assert_eq!(browser.count("#memory dd:empty"), 0, "{name}");
        tab(browser, "Metrics");
        assert!(browser.count("#panels td.meaning:not(:empty)") > 10, "{name}");
    }
}
