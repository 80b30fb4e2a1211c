//! Writes the table of `docs/gaps.md`, by asking the parsers about each flag of the old tools.

use clap::{Command, CommandFactory};

use super::rocprof_compute::{ComputeTool, respelled};
use super::rocprof_sys::{attach, avail, causal, flags, instrument};
use super::rocprofv3;

const HEADING: &str = "| Tool | Flags that gable takes | Left to ROCm's tool on AMD | Refused |\n";

fn parser(tool: &str) -> Command {
    match tool.split_once(' ').map_or(tool, |_| "rocprof-compute") {
        "rocprofv3" => rocprofv3::flags::Tool::command(),
        "rocprof-sys-run" => flags::command(flags::Tool::Run),
        "rocprof-sys-instrument" => instrument::Tool::command(),
        "rocprof-sys-avail" => avail::Tool::command(),
        "rocprof-sys-causal" => causal::Tool::command(),
        "rocprof-sys-attach" => attach::Tool::command(),
        _ => ComputeTool::command().find_subcommand(mode(tool)).unwrap().clone(),
    }
}

fn mode(tool: &str) -> &str {
    tool.split_once(' ').unwrap_or_default().1
}

fn row(tool: &str, old: &str) -> String {
    let parser = parser(tool);
    let is_taken = |flag: &&str| {
        let spelt = respelled(mode(tool), vec![flag.into()]).remove(0).into_string().unwrap();
        let names = [&flag[2..], spelt[2..].split('=').next().unwrap()];
        let mut known = parser.get_arguments().flat_map(|known| {
            known.get_all_aliases().unwrap_or_default().into_iter().chain(known.get_long())
        });
        known.any(|known| names.contains(&known))
            && !(tool == "rocprof-sys-run" && flags::is_refused(names[0]))
    };
    let (taken, others): (Vec<_>, Vec<_>) = old.split(' ').partition(is_taken);
    let is_passed_on = |flag: &&str| tool == "rocprofv3" && rocprofv3::flags::is_of_rocm(flag);
    let (passed_on, refused): (Vec<_>, Vec<_>) = others.into_iter().partition(is_passed_on);
    let list =
        |flags: Vec<_>| Vec::from_iter(flags.iter().map(|flag| format!("`{flag}`"))).join(" ");
    format!("| `{tool}` | {} | {} | {} |\n", taken.len(), list(passed_on), list(refused))
}

#[test]
fn the_table_of_gaps_is_what_the_parsers_say() {
    let tools = include_str!("old_flags.txt").lines().filter_map(|line| line.split_once(": "));
    let rows = String::from_iter(tools.map(|(tool, old)| row(tool, old)));
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/gaps.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (before, rest) = page.split_once(HEADING).unwrap();
    let after = rest.split_once("\n\n").unwrap().1;
    let fresh = format!("{before}{HEADING}|---|--:|---|---|\n{rows}\n{after}");
    if std::env::var_os("GABLE_UPDATE_DOCS").is_some() {
        return std::fs::write(path, fresh).unwrap();
    }
    assert!(page == fresh, "docs/gaps.md is stale; run `GABLE_UPDATE_DOCS=1 cargo test gaps`");
}
