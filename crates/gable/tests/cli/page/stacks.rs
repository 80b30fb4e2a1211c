//! The flame graph, the call tree and the counter tracks, on a live run with deep stacks.

use std::path::Path;

use gable_testkit::Browser;

use super::{DETAILS, TITLES, colour, go_to, is_in_window, place};
use crate::{compile_in, gable, stdout_of};

const BOXES: &str = ".flame-frames button";
const FUNCTIONS: &str = "#tree td.name a";
const PROGRAM: &str = "
    #include <time.h>
    static void spin(clock_t ticks) {
        for (clock_t end = clock() + ticks; clock() < end;) for (volatile int i = 0; i < 99999; i++) {}
    }
    void bottom(void) { spin(CLOCKS_PER_SEC / 4); }
    void descend(int depth) { if (depth) descend(depth - 1); else bottom(); }
    void shallow(void) { spin(CLOCKS_PER_SEC / 8); }
    int main(void) { descend(100); shallow(); }
";

pub fn check(browser: &mut Browser, scratch: &Path) {
    compile_in(scratch, PROGRAM, "-g -o deep");
    stdout_of(
        gable().current_dir(scratch).args("sample -d run --html page.html -- ./deep".split(' ')),
    );
    browser.visit(&scratch.join("page.html"));
    assert!(browser.text(".legend li").starts_with("spin "));

    go_to(browser, "Flame graph");
    let labels = browser.texts(BOXES);
    assert!(
        labels.contains(&"100 more frames".into()) && labels.contains(&"bottom".into()),
        "{labels:?}"
    );
    browser.screenshot("flame");
    browser.click_text(BOXES, "100 more frames");
    assert_eq!(browser.texts(BOXES).iter().filter(|label| *label == "descend").count(), 101);
    assert!(is_in_window(browser, "#flame .card"), "the graph scrolls inside the window");
    browser.travel(-1);

    browser.type_into("#flame input", "shallow");
    let shallow = browser.middle_of(".flame-frames .found");
    browser.hover_at(shallow);
    let share = browser.text("#flame output");
    assert!(browser.text("#tooltip").starts_with(&format!("shallowWith callees{share}")));
    browser.drag(shallow, shallow);
    assert!(!browser.texts(BOXES).contains(&"bottom".into()));
    browser.press("ArrowDown");
    assert!(browser.text("#tooltip").starts_with("spin"));
    browser.click("#flame .reset");
    assert_eq!(browser.texts(BOXES), labels);

    go_to(browser, "Call tree");
    let all = browser.texts(FUNCTIONS);
    browser.screenshot("tree");
    browser.with_shown(
        "#tree tr",
        "found.find(row => row.textContent.startsWith('descend')).querySelector('button').focus()",
    );
    browser.press("Enter");
    let folded = browser.texts(FUNCTIONS);
    assert!(
        all.contains(&"bottom".into())
            && !folded.contains(&"bottom".into())
            && folded.contains(&"shallow".into())
    );
    browser.press("ArrowRight");
    assert_eq!(browser.texts(FUNCTIONS), all);

    go_to(browser, "Timeline");
    assert!(browser.texts(TITLES).contains(&"CPU load".into()));
    let middle = place(browser, "Resident memory", 1, 0.7);
    browser.hover_at(middle);
    let reading = browser.text(DETAILS);
    assert!(reading.contains("B from ") && reading.ends_with("Resident memory"), "{reading}");
    let heading = place(browser, "Counters", 0, 0.7);
    assert_ne!(colour(browser, middle), colour(browser, heading));
    browser.screenshot("counter-tracks");
}
