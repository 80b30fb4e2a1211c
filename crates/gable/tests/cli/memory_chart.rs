//! The drawing of panel 3.

use gable_testkit::shared;

use crate::{gable, stderr_of, stdout_of};

/// What `analyze` prints from panel 3 on.
fn printed(workload: &str, flags: &[&str]) -> Option<String> {
    let workload = shared(&format!("corpus/workloads/{workload}"))?;
    let output = stdout_of(gable().arg("analyze").arg(workload).args(flags));
    Some(output.split_once("3. Memory Chart").unwrap().1.to_owned())
}

/// The words of each line, without the drawing's lines and padding.
fn words(chart: &str) -> Vec<String> {
    let of_line = |line: &str| {
        line.replace(|c| "│┌┐└┘─┬▼".contains(c), " ")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    chart.lines().map(of_line).collect()
}

#[test]
fn every_architecture_is_drawn_within_120_columns() {
    for arch in ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx115x"] {
        let Some(chart) = printed(&format!("dense-{arch}"), &["-b", "memchart"]) else { return };
        assert!(chart.contains("┌ LDS ─"), "{arch}\n{chart}");
        assert!(chart.lines().all(|line| line.chars().count() <= 120), "{arch}\n{chart}");
    }
}

#[test]
fn the_flows_of_a_copy_are_on_their_edges() {
    // A wave reads 64 doubles and writes as many: 64 lane requests and 8 of 64 bytes each way.
    let Some(chart) = printed("vcopy-mi200", &["-b", "3", "-n", "per_wave"]) else { return };
    let lines = words(&chart);
    let place = |start: &str| lines.iter().position(|line| line.starts_with(start)).expect(start);
    let order =
        ["Compute units", "Write 64", "LDS Vector L1 Scalar L1", "Write 8", "L2", "Fabric", "HBM"];
    assert!(order.map(place).is_sorted(), "{chart}");
    assert!(chart.contains("requests are per wave"), "{chart}");
}

#[test]
fn an_unknown_figure_gives_its_reason() {
    let Some(chart) = printed("vcopy-mi100", &["-b", "3"]) else { return };
    assert!(words(&chart).iter().any(|line| line.contains("Matrix n/a")), "{chart}");
    assert!(chart.contains("counters do not tell (Matrix Ops)"), "{chart}");
}

#[test]
fn tables_stand_in_when_asked_for_or_for_a_few_rows() {
    for flags in [
        &["-b", "3", "--view", "table"][..],
        &["-b", "3", "--include-cols", "Description"],
        &["-b", "3.1.24"],
    ] {
        let Some(table) = printed("vcopy-mi200", flags) else { return };
        assert!(table.contains("3.1.24") && !table.contains('▼'), "{table}");
    }
}

/// `analyze -b 40` with the panel and the chart of the formula language's page, after a change.
fn with_own_chart(from: &str, to: &str) -> Option<(std::process::Command, tempfile::TempDir)> {
    let workload = shared("corpus/workloads/vcopy-mi200")?;
    let page = include_str!("../../../../docs/formulas.md");
    let examples: String = page.split("```").skip(1).step_by(2).collect();
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("mine.gable"), examples.replace(from, to)).unwrap();
    let mut command = gable();
    command.arg("analyze").arg(workload).args(["-b", "40", "--config-dir"]).arg(directory.path());
    Some((command, directory))
}

#[test]
fn a_users_panel_is_drawn_by_the_users_chart() {
    let Some((mut command, _files)) = with_own_chart("chart", "for gfx9 chart") else { return };
    let chart = stdout_of(&mut command);
    assert!(chart.contains("┌ Memory ─") && chart.contains("▼ Read"), "{chart}");
}

#[test]
fn a_chart_that_cannot_be_drawn_is_refused_with_its_line() {
    for (from, to, cause) in [
        ("flow lane 0", "flow lane 1", "a lane of this block that has a block above it"),
        ("level 1", "level 0", "a lane of this block that has a block above it"),
        ("0 to 1", "3 to 1", "a number from 3 to 15"),
        ("level 1", "level 4000000000", "a number from 0 to 15"),
    ] {
        let Some((mut command, _files)) = with_own_chart(from, to) else { return };
        let said = stderr_of(&mut command, 1);
        assert!(said.contains(cause) && said.contains("mine.gable"), "{said}");
    }
}
