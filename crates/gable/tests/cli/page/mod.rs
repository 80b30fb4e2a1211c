//! The page of `--html`, by what is on the screen. A browser takes seconds to start, so each goes
//! through every check. It fails its test on any console message or request.

mod comparison;
mod counters;
mod ranks;
mod stacks;
mod timeline;
mod training;

use std::path::{Path, PathBuf};
use std::process::Command;

use gable_testkit::{Brand, Browser};
use tempfile::TempDir;

use crate::{gable, stderr_of, stdout_of};

const DETAILS: &str = "#timeline .details";
const WINDOW: &str = "#timeline .window";
const RANGE: &str = "#timeline .range";
const TITLES: &str = "#timeline .titles div";

fn check_all(brand: Brand) {
    let Some(mut browser) = Browser::start(brand) else { return };
    let checks = [
        training::check,
        ranks::check,
        timeline::check,
        counters::check,
        stacks::check,
        comparison::check,
    ];
    let others = (brand == Brand::Chromium).then_some(counters::check_other_data as _);
    for check in checks.into_iter().chain(others) {
        check(&mut browser, TempDir::new().unwrap().path());
        assert_eq!(browser.problems(), [""; 0]);
    }
}

#[test]
fn in_chromium() {
    check_all(Brand::Chromium);
}

#[test]
fn in_firefox() {
    check_all(Brand::Firefox);
}

/// Has a command write its page into `scratch`, and opens that.
fn open(browser: &mut Browser, scratch: &Path, command: &mut Command) -> PathBuf {
    let page = scratch.join("page.html");
    stdout_of(command.arg("--overwrite").arg("--html").arg(&page));
    browser.visit(&page);
    page
}

/// The same for a page that takes long to write, so that both browsers share it.
fn open_shared(browser: &mut Browser, name: &str, recording: &Path) -> PathBuf {
    let page = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("page-{name}.html"));
    crate::build_once(
        gable().arg("report").arg(recording).args(["--overwrite", "--html"]).arg(&page),
        page.clone(),
    );
    browser.visit(&page);
    page
}

fn go_to(browser: &mut Browser, view: &str) {
    browser.click_text(".bar nav a", view);
}

/// The address, once the page has written its last change there.
fn address_with(browser: &mut Browser, part: &str) -> String {
    browser.wait_for(&format!("location.hash.includes('{part}')"));
    browser.eval("location.hash").as_str().unwrap().to_owned()
}

/// Whether the whole of an element is in the window as it is scrolled now.
fn is_in_window(browser: &mut Browser, selector: &str) -> bool {
    let script =
        "const box = found[0].getBoundingClientRect(); box.top >= 0 && box.bottom <= innerHeight";
    browser.with_shown(selector, script) == true
}

/// Goes through the views in the bar in a narrow window. None is wider than that, or has a backtick.
fn check_every_view(browser: &mut Browser, name: &str) {
    browser.resize(500, 800);
    for view in browser.texts(".bar nav a") {
        go_to(browser, &view);
        assert_eq!(
            browser.eval("document.documentElement.scrollWidth <= innerWidth"),
            true,
            "{view}"
        );
        assert_eq!(browser.eval("document.body.innerText.includes('`')"), false, "{view}");
        browser.screenshot(&format!("{name}-narrow-{view}"));
    }
    browser.resize(1440, 900);
}

/// Where in the window the middle of a row of the timeline is, at a share of the way across the axis.
fn place(browser: &mut Browser, title: &str, depth: u32, share: f64) -> (f64, f64) {
    let script = format!(
        "const title = found.find(one => one.textContent.includes('{title}')).getBoundingClientRect();
         const left = document.querySelector('#timeline .titles').getBoundingClientRect().right;
         const right = document.querySelector('canvas').getBoundingClientRect().right;
         [left + {share} * (right - left), title.top + ({depth} + 0.5) * title.height]"
    );
    serde_json::from_value(browser.with_shown(TITLES, &script)).unwrap()
}

/// The colour of the timeline at a place in the window.
fn colour(browser: &mut Browser, (x, y): (f64, f64)) -> String {
    let script = format!(
        "const box = found[0].getBoundingClientRect();
         const copy = new OffscreenCanvas(1, 1).getContext('2d');
         copy.drawImage(found[0], Math.round(box.left - {x}), Math.round(box.top - {y}));
         copy.getImageData(0, 0, 1, 1).data.join()"
    );
    browser.with_shown("canvas", &script).to_string()
}

#[test]
fn every_verb_writes_the_same_page_and_none_writes_over_one() {
    let scratch = TempDir::new().unwrap();
    let run = |line: &str| {
        let mut command = gable();
        command.current_dir(&scratch).args(line.split(' '));
        command
    };
    let page = |name: &str| std::fs::read_to_string(scratch.path().join(name)).unwrap();
    let profile = gable_testkit::project_root().join("examples/h100");
    for recording in [profile, crate::traces::example(&scratch.path().join("run"), 500)] {
        stdout_of(run("analyze --overwrite --html analyze.html").arg(&recording));
        stdout_of(run("report --overwrite --html report.html").arg(&recording));
        assert!(page("analyze.html") == page("report.html"), "{}", recording.display());
    }
    // Counters are of the whole run, and would not agree with the times of a part.
    stdout_of(
        run("report --start 10% --html part.html")
            .arg(gable_testkit::project_root().join("examples/h100")),
    );
    let part = page("part.html");
    assert!(part.contains("the timeline was narrowed") && !part.contains("memory-bound"));
    stdout_of(&mut run("trace -d traced --html trace.html -- true"));
    assert!(page("trace.html").contains("Trace of"));
    for line in ["report run --html report.html", "trace -d again --html report.html -- true"] {
        assert!(stderr_of(&mut run(line), 1).contains("--overwrite"));
    }
    assert!(!scratch.path().join("again").exists(), "the program must not run in vain");
    let mut rank = run("trace -d job --html job.html -- true");
    let told = stderr_of(rank.env("OMPI_COMM_WORLD_RANK", "0").env("OMPI_COMM_WORLD_SIZE", "2"), 2);
    assert!(told.contains("gable report DIR --html"), "{told}");
}
