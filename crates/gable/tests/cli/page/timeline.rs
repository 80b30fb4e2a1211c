//! The timeline, on traces whose every time is known.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use gable_testkit::Browser;

use super::{DETAILS, RANGE, TITLES, WINDOW, colour, go_to, open, place};
use crate::gable;
use crate::traces::{ODD_NAME, example};

pub fn check(browser: &mut Browser, scratch: &Path) {
    open(browser, scratch, gable().arg("report").arg(example(&scratch.join("run"), 500)));
    regions_stand_in_for_operators(browser);
    go_to(browser, "Timeline");
    events_are_drawn_at_their_times(browser);
    the_keyboard_folds_chooses_and_measures(browser);
    many_streams_fold_and_findings_have_the_times_of_the_axis(browser, scratch);
}

fn regions_stand_in_for_operators(browser: &mut Browser) {
    browser.click_text("#overview td a", "first");
    assert_eq!(browser.texts(".launchers td"), ["loop", "400 ns", "4"]);
    assert_eq!(browser.text("#verdicts dd code"), "gable profile -- PROGRAM");
    browser.click(".launchers a");
    assert_eq!(browser.text("#operator td a"), "first");
}

fn events_are_drawn_at_their_times(browser: &mut Browser) {
    assert_eq!(browser.text(WINDOW), "4.50 µs from 0 ns");
    let [kernel, gap, call] =
        [("Agent 1", 0, 1450.0), ("Agent 1", 0, 1750.0), ("Thread 500", 1, 100.0)]
            .map(|(title, depth, ns)| place(browser, title, depth, ns / 4500.0));
    let painted = colour(browser, kernel);
    assert_ne!(painted, colour(browser, gap));
    browser.hover_at(kernel);
    assert_eq!(
        browser.text(DETAILS),
        "100 ns at 1.400 µs · Agent 1 · Stream 3 · graph 2, node 0Kernel 0first"
    );
    browser.drag(call, call);
    assert_eq!(
        browser.text(DETAILS),
        "200 ns at 0 ns · Threads · Thread 500 · 3 linkedhipGraphLaunch"
    );

    browser.wheel(kernel, -500.0, true);
    assert!(browser.text(WINDOW).starts_with("609 ns from"), "{}", browser.text(WINDOW));
    browser.hover_at(kernel);
    assert!(browser.text(DETAILS).contains("at 1.400 µs"), "zooming keeps the pointer's place");
    let zoomed = browser.text(WINDOW);
    browser.drag(gap, kernel);
    assert_ne!(browser.text(WINDOW), zoomed);
    browser.press("0");
    assert_eq!(browser.text(WINDOW), "4.50 µs from 0 ns");

    let [from, to] = [1000.0, 3000.0].map(|ns| place(browser, "Agent 1", 0, ns / 4500.0));
    let outside = colour(browser, gap);
    browser.drag((from.0, from.1 - 22.0), (to.0, to.1 - 22.0));
    assert_eq!(
        browser.text(RANGE),
        "Range: 2.00 µs from 1.00 µs".replace("1.00 µs", &start_of(browser))
    );
    assert_ne!(colour(browser, gap), outside, "the range is shaded");
    browser.press("Escape");

    browser.type_into("#timeline input", "</SCRIPT>");
    assert_eq!(browser.text("#timeline .found"), "2 found");
    assert_ne!(colour(browser, kernel), painted, "the others fade");
    browser.press("Enter");
    assert_eq!(browser.text(WINDOW), "300 ns from 250 ns");
    assert_eq!(browser.text("#timeline .details code"), gable::document::printable(ODD_NAME));

    let empty = place(browser, "Threads", 0, 0.5);
    let light = colour(browser, empty);
    browser.click("#theme");
    assert_ne!(colour(browser, empty), light);
}

/// Where the range begins, which is 1 µs to within the pixel that the mouse was on.
fn start_of(browser: &mut Browser) -> String {
    let start = browser.text(RANGE).split(" from ").nth(1).unwrap().to_owned();
    assert!(start.starts_with("99") || start == "1.00 µs", "{start}");
    start
}

fn the_keyboard_folds_chooses_and_measures(browser: &mut Browser) {
    browser.with_shown("#timeline .lanes", "found[0].focus()");
    browser.press("Escape 0 Enter");
    assert_eq!(browser.texts(TITLES)[..4], ["Agent 1", "Stream 3", "", "Threads (2)"]);
    browser.press("ArrowDown n n m");
    assert_eq!(browser.text(RANGE), "Range: 100 ns from 1.400 µs");
    browser.press("n ] z");
    assert_eq!(browser.text(RANGE), "Range: 1.05 µs from 1.40 µs");
    assert_eq!(browser.text(WINDOW), "3.15 µs from 350 ns");
    browser.travel(-1);
    assert_eq!(browser.text(WINDOW), "4.50 µs from 0 ns");
}

/// The second process starts 50 ms after the first, uses 567 streams, and is idle from 51 to 61 ms.
fn many_streams_fold_and_findings_have_the_times_of_the_axis(
    browser: &mut Browser,
    scratch: &Path,
) {
    let trace = scratch.join("two");
    fs::create_dir(&trace).unwrap();
    let streams = (0..567).map(|stream| (stream, 50_000 + stream, 51_000));
    for (pid, kernels) in
        [(1, vec![(0, 0, 62_000)]), (2, streams.chain([(0, 61_000, 62_000)]).collect())]
    {
        let mut text =
            "Kind,Agent_Id,Stream_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp\n"
                .to_owned();
        for (id, (stream, start_us, end_us)) in (1..).zip(kernels) {
            let [start, end] = [start_us, end_us].map(|us: u64| 7_000_000_000 + 1000 * us);
            writeln!(text, "KERNEL_DISPATCH,Agent {pid},{stream},work,{id},{start},{end}").unwrap();
        }
        fs::write(trace.join(format!("{pid}_kernel_trace.csv")), text).unwrap();
    }
    open(browser, scratch, gable().arg("report").arg(trace));
    assert!(
        browser.text(".fixes").contains("The longest, 10.0 ms, began at 51.0 ms"),
        "{}",
        browser.text(".fixes")
    );
    assert_eq!(browser.texts(".legend li"), ["kernels 62.0 ms 100%"]);
    browser.click(".fixes a");
    assert_eq!(browser.text(RANGE), "Range: 10.0 ms from 51.0 ms");
    assert_eq!(
        browser.texts(TITLES),
        ["Agent 1 · unnamed process", "Agent 2 · unnamed process (567)"]
    );
    // The window ends with the trace.
    let last = place(browser, "(567)", 0, 0.99);
    browser.hover_at(last);
    assert!(
        browser.text(DETAILS).starts_with("1.00 ms at 61.000000 ms"),
        "{}",
        browser.text(DETAILS)
    );
    let idle = place(browser, "(567)", 0, 0.9);
    assert_ne!(colour(browser, last), colour(browser, idle));
    browser.click_text(TITLES, "(567)");
    assert_eq!(browser.texts(TITLES)[2..4], ["Stream 0", "Stream 1"]);
}
