//! The page of `compare`.

use std::path::Path;

use gable_testkit::Browser;

use super::{is_in_window, open};
use crate::compare::workload;
use crate::gable;
use crate::roofline::HOSTILE;

/// A gain that is far greater than the regression does not come before it.
pub fn check(browser: &mut Browser, scratch: &Path) {
    let base = workload(&[("mended", &[900_000; 5]), (HOSTILE, &[1000; 5])]);
    let new = workload(&[("mended", &[100_000; 5]), (HOSTILE, &[3000; 5])]);
    open(browser, scratch, gable().arg("compare").arg(base.path()).arg(new.path()));
    assert_eq!(browser.text("h2"), "What got slower");
    assert_eq!(browser.text("h3"), format!("{HOSTILE}: 1.00 µs → 3.00 µs (×3.00) a call"));
    assert!(
        browser.text(".regression p").contains("Work-items ×3.00"),
        "{}",
        browser.text(".regression p")
    );
    assert!(is_in_window(browser, ".regression"));
    assert_eq!(browser.texts("td.name"), [HOSTILE, "mended"]);
    browser.screenshot("comparison");
    browser.click_text("td", "mended");
    assert_eq!(browser.text("h3"), "mended: 9.00× as fast");
}
