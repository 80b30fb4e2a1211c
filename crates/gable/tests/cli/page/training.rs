//! The page of a real PyTorch recording: `faulty_training.py 8 32 loader item` on an H200.

use std::path::{Path, PathBuf};
use std::process::Command;

use gable_testkit::Browser;
use serde_json::Value;

use super::{
    DETAILS, RANGE, TITLES, WINDOW, address_with, check_every_view, go_to, is_in_window,
    open_shared, place,
};
use crate::{build_once, gable, stdout_of};

const CHAIN: &str = "main > section > div > .chain a";
const OPERATOR: &str = "aten::addmm [16384] [16384, 768] [768, 16384]";
const KERNEL: &str = "nvjet_sm90_tst_192x192_64x4_2x1_v_bz_coopB_bias_TNN";

fn recording() -> PathBuf {
    let archive =
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/trace_recordings/pytorch-h200.tar.gz");
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let mut tar = Command::new("tar");
    build_once(
        tar.args(["-xzf", archive, "training"]).current_dir(directory),
        directory.join("training"),
    )
}

/// The kernels' names as a narrow terminal has them.
fn printed_names(columns: &str) -> Vec<String> {
    let text =
        stdout_of(gable().env("COLUMNS", columns).args(["report", "--top", "45"]).arg(recording()));
    let mut lines = text.lines().skip_while(|line| *line != "Kernels").skip(1);
    let width = lines.next().unwrap().find("Calls").unwrap();
    let rows = lines.take_while(|line| !line.is_empty());
    let names = Vec::from_iter(
        rows.map(|row| String::from_iter(row.chars().take(width)).trim().to_owned()),
    );
    assert!(
        names.len() == 45 && names.iter().filter(|name| name.contains('…')).count() > 15,
        "{text}"
    );
    names
}

#[test]
fn every_printed_name_can_be_given_to_k() {
    let table = gable::Recording::open(recording()).unwrap().kernels().unwrap();
    for columns in ["80", "120"] {
        let names = printed_names(columns);
        for (name, kernel) in names.iter().zip(&table.kernels) {
            assert!(gable::KernelPattern::new(name).matches(&kernel.name), "{name}");
        }
        let json = stdout_of(
            gable().arg("analyze").arg(recording()).args(["-f", "json", "-k", &names[3]]),
        );
        let chosen = &json.parse::<Value>().unwrap()["kernels"];
        assert_eq!(chosen.as_array().unwrap().len(), 1, "{}", names[3]);
        assert_eq!(chosen[0]["name"], *table.kernels[3].name);
    }
}

pub fn check(browser: &mut Browser, _: &Path) {
    let page = open_shared(browser, "training", &recording());
    it_opens_on_the_step_and_its_fixes(browser);
    a_finding_leads_to_its_evidence(browser, &page);
    the_chain_leads_both_ways(browser);
    the_address_holds_the_view(browser, &page);
    the_keyboard_follows_the_chain(browser);
    printed_names_are_found(browser);
    browser.click("#theme");
    check_every_view(browser, "training");
}

fn it_opens_on_the_step_and_its_fixes(browser: &mut Browser) {
    browser.resize(1366, 650);
    let parts = ["waiting for data 17.6 ms 73%", "launching 682 µs 2.8%", "kernels 5.49 ms 23%"];
    assert_eq!(browser.texts(".legend li"), parts);
    assert_eq!(browser.texts(".fixes .gain"), ["est. 17.6 ms", "est. 682 µs", "est. 183 µs"]);
    assert!(is_in_window(browser, ".fixes"));
    browser.screenshot("training");
    browser.resize(1440, 900);
}

fn a_finding_leads_to_its_evidence(browser: &mut Browser, page: &Path) {
    for (fix, culprit, share) in [(1, "DataLoader", 0.5), (3, "aten::item", 0.3)] {
        browser.click(&format!(".fixes tr:nth-child({fix}) td:last-child a"));
        browser.screenshot(&format!("evidence-{fix}"));
        // The range is the middle third of the window. The GPU is idle in it.
        let host = place(browser, "Threads", 1, share);
        let gpu = place(browser, "GPU 0", 0, 0.6);
        browser.hover_at(host);
        assert!(browser.text(DETAILS).contains(culprit), "{}", browser.text(DETAILS));
        browser.hover_at(gpu);
        assert_eq!(browser.text(DETAILS), "");
        assert!(browser.text(RANGE).starts_with("Range: "));
        browser.travel(-1);
    }

    browser.click("#steps a:nth-child(3)");
    let middle = place(browser, "Steps", 0, 0.5);
    browser.drag(middle, middle);
    assert!(browser.text(DETAILS).ends_with("step 3"), "{}", browser.text(DETAILS));
    let duration = browser.text("#timeline .details .strong");
    assert!(browser.text(WINDOW).starts_with(&duration));

    browser.type_into("#timeline input", KERNEL);
    browser.press("Enter");
    let event = selected_event(browser);
    let address = address_with(browser, &format!("event={event}"));
    let shown = [WINDOW, DETAILS, "#timeline .found"].map(|part| browser.text(part));
    let rows = browser.texts(TITLES);
    browser.visit_at(page, &address);
    assert_eq!([WINDOW, DETAILS, "#timeline .found"].map(|part| browser.text(part)), shown);
    assert_eq!((shown[2].as_str(), browser.texts(TITLES)), ("16 found", rows));
    assert_eq!(browser.count("#timeline .details a"), 3, "its line, its operator and its kernel");
    browser.click_text("#timeline .details a", "Kernel 1");
    assert_eq!(browser.text("#verdicts code"), KERNEL);
    go_to(browser, "Overview");
}

fn selected_event(browser: &mut Browser) -> String {
    let value =
        browser.eval("import('gable/html/address.js').then(address => address.valueOf('event'))");
    value.as_str().unwrap().to_owned()
}

fn the_chain_leads_both_ways(browser: &mut Browser) {
    browser.click_text(".fixes a", "faulty_training.py:47");
    assert_eq!(browser.text(".subject"), "faulty_training.py:47");
    // Any part of a row is its link.
    browser.click_text("#line td", "[16384] [16384, 768] [768, 16384]");
    assert_eq!(browser.text(".subject"), OPERATOR);
    browser.screenshot("operator");
    browser.click_text("#operator td a", KERNEL);
    assert_eq!(browser.text("#verdicts h2"), "compute-bound: the matrix units' peak");
    assert_eq!(
        browser.texts(CHAIN),
        ["Step", "faulty_training.py:47", OPERATOR, "Kernel 1 and its verdict"]
    );
    assert_eq!(browser.texts(".launchers td:nth-child(3)"), ["faulty_training.py:47", "gpt.py:37"]);

    browser.click_text(CHAIN, "aten::addmm");
    assert_eq!(browser.text(".subject"), OPERATOR);
    browser.click_text(CHAIN, "faulty_training.py:47");
    assert!(browser.text("#line .fixes").contains("waits for launches"));
    browser.click_text(CHAIN, "Step");
    assert_eq!(browser.count("#time"), 1);
}

fn the_address_holds_the_view(browser: &mut Browser, page: &Path) {
    let shown = |browser: &mut Browser| {
        let menu = browser.eval("document.querySelector('#chosen').value");
        (menu.as_str().unwrap().to_owned(), browser.text("#verdicts .facts span"))
    };
    browser.click_text("#overview td a", KERNEL);
    browser.with_shown("#chosen", "found[0].focus()");
    browser.press("ArrowDown");
    assert_eq!(shown(browser), ("2".into(), "Kernel 2".into()));
    let address = address_with(browser, "kernel=2");
    browser.travel(-1);
    assert_eq!(shown(browser), ("1".into(), "Kernel 1".into()));
    browser.travel(1);
    assert_eq!(shown(browser), ("2".into(), "Kernel 2".into()));
    browser.visit_at(page, &address);
    assert_eq!(shown(browser), ("2".into(), "Kernel 2".into()));

    let stale = format!("{}of=0", address.split("of=").next().unwrap());
    let mangled = [
        "#view=kernel&kernel=45",
        "#view=timeline&zoom=9,3",
        "#view=timeline&event=0,99999",
        "#%E0%A4%A&=",
        "#view=constructor",
    ];
    for address in mangled.into_iter().chain([stale.as_str()]) {
        go_to(browser, "Kernels");
        browser.eval(&format!("void (location.hash = '{address}')"));
        browser.wait_for("location.hash === ''");
        assert_eq!(browser.count("#time"), 1, "{address}");
    }
    browser.visit_at(page, &stale);
    assert_eq!(browser.count("#time"), 1);
}

fn the_keyboard_follows_the_chain(browser: &mut Browser) {
    browser.press("/ g p t . p y : 4 2 Enter");
    assert_eq!(browser.text(".subject"), "gpt.py:42");
    browser.press("Tab Tab Tab Enter");
    assert!(browser.text(".subject").starts_with("aten::_cudnn_attention_backward"));
    browser.press("Tab Tab Tab Tab Enter");
    assert!(browser.text("#verdicts code").contains("cudnn"), "{}", browser.text("#verdicts code"));
}

fn printed_names_are_found(browser: &mut Browser) {
    let names = printed_names("100");
    // For each, the addresses of what the bar's search lists, and whether the timeline's finds events.
    let script = format!(
        "(async () => {{
            const type = (input, text) => {{ input.value = text; input.dispatchEvent(new Event('input')); }};
            return {}.map(name => {{
                type(document.querySelector('#find'), name);
                const links = [...document.querySelectorAll('#search a')].map(link => link.hash);
                type(document.querySelector('#timeline input'), name);
                return [links, document.querySelector('#timeline .found').value !== '0 found'];
            }});
        }})()",
        Value::from(names.clone())
    );
    let found: Vec<(Vec<String>, bool)> = serde_json::from_value(browser.eval(&script)).unwrap();
    for (rank, (links, has_events)) in found.iter().enumerate() {
        assert!(
            *has_events && links.contains(&format!("#view=kernel&kernel={rank}")),
            "{}",
            names[rank]
        );
    }
    go_to(browser, "Kernels");
    browser.type_into("#kernels input", &names[3]);
    assert_eq!(browser.texts("#kernels td:first-child"), ["3"]);
}
