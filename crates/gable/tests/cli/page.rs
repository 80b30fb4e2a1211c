//! `analyze --html` in Chromium. The browser fails a test on any console message or request.

use std::path::Path;

use gable_testkit::{Browser, shared};
use serde_json::json;
use tempfile::TempDir;

use crate::roofline::{HOSTILE, analyze, three_kernels, workload};
use crate::stdout_of;

const VERDICT: &str = "#verdicts article:not([hidden])";

fn open(directory: &Path, flags: &str) -> Option<Browser> {
    let scratch = TempDir::new().unwrap();
    let page = scratch.path().join("report.html");
    stdout_of(analyze(directory, flags).arg("--html").arg(&page));
    Browser::open(&page)
}

fn marker(subject: usize, level: usize) -> String {
    format!("[data-subject='{subject}'] .marker.level-{level}")
}

/// The first value in the row of this metric.
fn metric(browser: &mut Browser, name: &str) -> String {
    browser.type_into("#metrics .search input", name);
    browser.text("#panels td.number")
}

#[test]
fn selecting_a_kernel_selects_it_everywhere() {
    let directory = three_kernels();
    let Some(mut browser) = open(directory.path(), "") else { return };
    assert!(browser.text(VERDICT).contains("single"));
    assert_eq!(metric(&mut browser, "ai hbm"), "10.00");

    let place = browser.middle_of(&marker(1, 0));
    browser.hover_at(place);
    assert!(browser.text("#tooltip:not([hidden])").contains("doubleRate400 GFLOP/sHBM100 FLOP/B"));
    browser.drag(place, place);
    assert!(browser.text(VERDICT).contains("double"));
    assert_eq!(browser.text("#kernels [aria-current] .name"), "double");
    assert_eq!(browser.text("#traffic dd"), "400 GFLOP/s");
    assert_eq!(browser.text("#panels td.number"), "100.00");
    assert!(browser.text("#plot").contains("Peak VALU-FP64: 19.0 TFLOP/s"));

    browser.click("#kernels tbody tr");
    browser.press("ArrowDown");
    browser.press("ArrowDown");
    assert_eq!(browser.eval("document.querySelector('#chosen').value"), "2");
    assert!(
        browser
            .text("#plot-note")
            .contains("Kernel 2 is not plotted: it does no floating-point work")
    );

    browser.eval("document.querySelector('#chosen').focus()");
    browser.press("ArrowDown");
    assert!(browser.text(VERDICT).contains("All kernels together"));
    assert_eq!(browser.text("#panels td.number"), "30.00");
}

#[test]
fn the_roofline_switches_zooms_and_moves() {
    let directory = three_kernels();
    let Some(mut browser) = open(directory.path(), "-R FP32") else { return };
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
    let fitted = gap(&mut browser);
    let place = browser.middle_of(&marker(1, 0));
    browser.wheel(place, -100.0, true);
    assert!(gap(&mut browser) > 1.2 * fitted);
    let place = browser.middle_of(&marker(1, 0));
    browser.drag(place, (place.0 - 50.0, place.1));
    assert!((browser.middle_of(&marker(1, 0)).0 - place.0 + 50.0).abs() < 1.0);
    assert!(browser.text(VERDICT).contains("single"), "a drag is not a click");
    browser.press("0");
    assert!((gap(&mut browser) - fitted).abs() < 0.1);
}

#[test]
fn five_hundred_long_and_hostile_names_stay_text_and_fit_the_window() {
    let names: Vec<_> = (0..499)
        .map(|index| format!("gemm<{}tile_{index}>", "long_argument, ".repeat(133)))
        .collect();
    let others = (0..)
        .zip(&names)
        .map(|(index, name)| (name.as_str(), 600 - index, 1 + index * index % 997, 0));
    let directory = workload(&[(HOSTILE, 900, 5, 0)].into_iter().chain(others).collect::<Vec<_>>());
    let Some(mut browser) = open(directory.path(), "") else { return };
    assert_eq!(browser.text(&format!("{VERDICT} code")), HOSTILE);
    assert_eq!(browser.count("#plot .marker"), 1500);
    assert_eq!(browser.eval("new Set([...document.querySelectorAll('#kernels .name')].map(one => one.textContent)).size"), 500);
    browser.screenshot("many");

    browser.type_into("#kernels .search input", "tile_498");
    browser.click("#kernels tbody tr:not([hidden])");
    browser.click(&format!("{VERDICT} summary"));
    assert_eq!(browser.text(&format!("{VERDICT} .full")), names[498]);
    assert!(browser.text("#no-room:not([hidden])").contains("-k 499"));
    assert_eq!(metric(&mut browser, "duration"), "102,000.00");
    for width in [1440, 400] {
        browser.resize(width, 900);
        assert_eq!(browser.eval("document.documentElement.scrollWidth"), width);
    }
}

#[test]
fn real_recordings_of_each_kind_fill_the_page() {
    let Some(corpus) = shared("corpus") else { return };
    let Some(mut browser) = open(&corpus.join("formats/1.x-rocblas_gemm4096-mi200"), "-k _SB_")
    else {
        return;
    };
    assert!(browser.text(&format!("{VERDICT} h2")).starts_with("compute-bound"));
    assert_eq!(metric(&mut browser, "AI HBM"), "111.89");

    let scratch = TempDir::new().unwrap();
    for name in ["vcopy-mi100", "vcopy-rdna35-halo", "vcopy-mi300x"] {
        let page = scratch.path().join(format!("{name}.html"));
        stdout_of(analyze(&corpus.join("workloads").join(name), "").arg("--html").arg(&page));
        browser.visit(&page);
        assert!(browser.count("#chart:not([hidden]) .flow dd") > 10, "{name}");
        assert_eq!(browser.count("#memory dd:empty"), 0, "{name}");
        assert!(browser.count("#panels td.meaning:not(:empty)") > 10, "{name}");
    }
}
