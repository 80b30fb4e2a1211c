//! The page of a real trace of two ranks with NCCL.

use std::path::Path;

use gable_testkit::{Browser, shared};

use super::{DETAILS, RANGE, TITLES, WINDOW, check_every_view, go_to, open_shared, place};

pub fn check(browser: &mut Browser, _: &Path) {
    let Some(recording) = shared("corpus/foreign/kineto-ranks/two-of-128") else { return };
    open_shared(browser, "ranks", &recording);
    assert_eq!(browser.texts(".fixes .gain"), ["est. 281 ms", "est. 168 ms", "at most 106 ms"]);
    browser.screenshot("ranks");

    go_to(browser, "Timeline");
    let rows = [0, 1].map(|rank| {
        ["Steps", &format!("GPU {rank} (5)"), "Threads (2)"]
            .map(|title| format!("rank {rank} · {title}"))
    });
    assert_eq!(browser.texts(TITLES), rows.concat());
    browser.click_text(TITLES, "GPU 1");
    assert!(browser.texts(TITLES)[5].starts_with("Stream "));
    browser.screenshot("ranks-timeline");

    // The finding says that rank 0 was late in this step.
    go_to(browser, "Overview");
    assert!(
        browser.text(".fixes + .fixes").contains("ProfilerStep#552, in which the wait for rank 0")
    );
    browser.click(".fixes + .fixes a");
    for share in [0.01, 0.99] {
        let end = place(browser, "rank 0 · Steps", 0, share);
        browser.hover_at(end);
        assert!(browser.text(DETAILS).ends_with("ProfilerStep#552"), "{}", browser.text(DETAILS));
    }
    assert_eq!(browser.text(RANGE), format!("Range: {}", browser.text(WINDOW)));

    go_to(browser, "Overview");
    browser.click(".fixes tr:nth-child(2) td:last-child a");
    let rows = ["GPU 0", "GPU 1"].map(|title| {
        let middle = place(browser, title, 0, 0.5);
        browser.hover_at(middle);
        browser.text(DETAILS)
    });
    assert!(rows.iter().any(|text| text.contains("ncclKernel")), "{rows:?}");
    check_every_view(browser, "ranks");
}
