//! The page of `report --html`, in a browser.

use std::path::Path;

use gable_testkit::{Browser, shared};
use tempfile::TempDir;

use super::{ODD_NAME, example};
use crate::{gable, stderr_of, stdout_of};

const DETAILS: &str = "#timeline .details";
const WINDOW: &str = "#timeline .window";

fn open(trace: &Path, page: &Path) -> Option<Browser> {
    stdout_of(gable().arg("report").arg(trace).arg("--html").arg(page));
    let mut browser = Browser::open(page)?;
    browser.eval("import('gable/trace/timeline/timeline.js').then(() => true)");
    Some(browser)
}

/// Where in the window the middle of a row is, at a share of the way across the time axis.
fn place(browser: &mut Browser, row: u32, share: f64) -> (f64, f64) {
    let corner = browser.eval("document.querySelector('canvas').getBoundingClientRect().toJSON()");
    let side = |name: &str| corner[name].as_f64().unwrap();
    let titles = 170.0;
    let axis = 24.0;
    let row_height = 20.0;
    let x = side("left") + titles + share * (side("width") - titles);
    (x, side("top") + axis + (f64::from(row) + 0.5) * row_height)
}

/// The colour of the canvas at a place in the window, once it has been drawn.
fn colour(browser: &mut Browser, (x, y): (f64, f64)) -> String {
    let script = format!(
        "new Promise(requestAnimationFrame).then(() => {{
             const canvas = document.querySelector('canvas'), box = canvas.getBoundingClientRect();
             const copy = new OffscreenCanvas(1, 1).getContext('2d');
             copy.drawImage(canvas, Math.round(box.left - {x}), Math.round(box.top - {y}));
             return copy.getImageData(0, 0, 1, 1).data.join();
         }})"
    );
    browser.eval(&script).to_string()
}

#[test]
fn events_are_drawn_at_their_times_and_can_be_chosen_found_and_zoomed_to() {
    let scratch = TempDir::new().unwrap();
    let trace = example(&scratch.path().join("run"), 500);
    let page = scratch.path().join("page.html");
    let Some(mut browser) = open(&trace, &page) else { return };
    assert_eq!(browser.text(WINDOW), "4.50 µs from 0 ns");

    // The rows are the process, the range, the calls, the graph launches and two of the stream.
    let [kernel, gap, call] = [(4, 1450.0), (4, 1750.0), (2, 100.0)]
        .map(|(row, ns)| place(&mut browser, row, ns / 4500.0));
    let painted = colour(&mut browser, kernel);
    let empty = colour(&mut browser, gap);
    assert_ne!(painted, empty);
    browser.hover_at(kernel);
    assert_eq!(
        browser.text(DETAILS),
        "100 ns at 1.400 µs · Agent 1 stream 3 · graph 2, node 0first"
    );
    browser.drag(call, call);
    assert_eq!(browser.text(DETAILS), "200 ns at 0 ns · Thread 500 · 3 linkedhipGraphLaunch");

    browser.wheel(kernel, -500.0, true);
    assert!(browser.text(WINDOW).starts_with("609 ns from"), "{}", browser.text(WINDOW));
    browser.hover_at(kernel);
    assert!(browser.text(DETAILS).contains("at 1.400 µs"), "zooming keeps the pointer's place");
    let zoomed = browser.text(WINDOW);
    browser.drag(gap, kernel);
    assert_ne!(browser.text(WINDOW), zoomed);
    browser.press("0");
    assert_eq!(browser.text(WINDOW), "4.50 µs from 0 ns");

    browser.type_into("#timeline input", "</SCRIPT>");
    assert_eq!(browser.text("#timeline .found"), "2 found");
    assert_ne!(colour(&mut browser, kernel), painted, "the others fade");
    browser.press("Enter");
    assert_eq!(browser.text(WINDOW), "300 ns from 250 ns");
    assert_eq!(browser.text("#timeline code"), ODD_NAME);

    let title = place(&mut browser, 5, -0.01);
    let light = colour(&mut browser, title);
    browser.click("#theme");
    assert_ne!(colour(&mut browser, title), light);
    assert_eq!(browser.problems(), [""; 0]);
    assert!(
        stderr_of(gable().arg("report").arg(trace).arg("--html").arg(page), 1)
            .contains("--overwrite")
    );
}

#[test]
fn a_recorded_trace_in_both_themes_and_on_a_narrow_screen() {
    let Some(trace) = shared("corpus/traces/v1-hip-trace") else { return };
    let scratch = TempDir::new().unwrap();
    let Some(mut browser) = open(&trace, &scratch.path().join("page.html")) else { return };
    assert!(browser.text("#overview").contains("Synchronous copies"));
    browser.screenshot("timeline-light");
    browser.type_into("#timeline input", "elementwise");
    browser.press("Enter");
    assert!(browser.text(DETAILS).starts_with("5.28 µs"), "{}", browser.text(DETAILS));
    browser.click("#theme");
    browser.screenshot("timeline-dark");
    browser.resize(420, 800);
    browser.screenshot("timeline-narrow");
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth"), true);
    assert_eq!(browser.problems(), [""; 0]);
}
