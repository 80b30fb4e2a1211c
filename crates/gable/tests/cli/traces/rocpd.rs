//! The `rocpd` name.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::{convert, example, query};
use crate::{gable, stderr_of, stdout_of};

fn rocpd(directory: &Path, words: &str) -> Command {
    let mut command = gable();
    command.arg0("rocpd").current_dir(directory).args(words.split(' '));
    command
}

/// A directory with `a.db` and `b.db`.
fn databases() -> TempDir {
    let scratch = TempDir::new().unwrap();
    for (name, pid) in [("a.db", 500), ("b.db", 600)] {
        let output = convert(&example(&scratch.path().join(pid.to_string()), pid), "-f rocpd");
        fs::copy(output.path().join("out_results.db"), scratch.path().join(name)).unwrap();
    }
    scratch
}

#[test]
fn convert_summary_and_query_write_where_rocpd_does() {
    let scratch = databases();
    let here = scratch.path();
    let text = |name: &str| fs::read_to_string(here.join("rocpd-output-data").join(name)).unwrap();
    stdout_of(&mut rocpd(here, "convert -i a.db b.db --output-format csv pftrace"));
    assert_eq!(text("out_graph_launch_trace.csv").lines().count(), 9);
    assert!(here.join("rocpd-output-data/out_results.pftrace").exists());

    let shown = stdout_of(&mut rocpd(
        here,
        "summary -i a.db b.db -f console csv --domain-summary --summary-by-rank",
    ));
    assert!(
        shown.contains("KERNELS_SUMMARY:") && shown.contains("DOMAIN_SUMMARY_BY_RANK:"),
        "{shown}"
    );
    let expected = "Name,Calls,DURATION (nsec),AVERAGE (nsec),PERCENT (INC),MIN (nsec),MAX (nsec),STD_DEV\n\
                    hipGraphLaunch,8,1600,200.0,80.0,200,200,0.0\nhipLaunchKernel,2,400,200.0,20.0,200,200,0.0\n";
    assert_eq!(text("out_hip_summary.csv"), expected);
    assert!(text("out_hip_summary_by_rank.csv").contains("\n600,,hipLaunchKernel,1,"));

    fs::write(
        here.join("views.sql"),
        "CREATE TEMP VIEW mine AS SELECT count(*) AS n FROM kernels;",
    )
    .unwrap();
    let mut command =
        rocpd(here, "query -i a.db b.db --script views.sql --format csv -o mine --query");
    stdout_of(command.arg("SELECT * FROM mine"));
    assert_eq!(text("mine.csv"), "n\n14\n");
}

#[test]
fn merge_keeps_every_process_once() {
    let scratch = databases();
    let here = scratch.path();
    stdout_of(&mut rocpd(here, "merge -i a.db b.db -d ."));
    let sql = "SELECT count(*) AS n, count(DISTINCT guid) AS processes FROM kernels";
    assert_eq!(query(&here.join("merged.db"), sql), json!([{"n": 14, "processes": 2}]));
    assert!(
        stderr_of(&mut rocpd(here, "merge -i a.db merged.db -o again"), 1).contains("same process")
    );
    assert!(
        stderr_of(&mut rocpd(here, "merge -i a.db b.db -d . -o a --overwrite"), 1)
            .contains("one of the inputs")
    );
}

#[test]
fn what_gable_lacks_is_refused_by_name() {
    for (words, name) in [
        ("convert -i a.db -f pftrace --perfetto-backend system", "--perfetto-backend"),
        ("query -i a.db --query x --email-to=someone", "--email-to"),
        ("package -i a.db", "package"),
    ] {
        let complaint = stderr_of(&mut rocpd(Path::new("."), words), 2);
        assert!(complaint.contains(&format!("has no {name}; ")), "{complaint}");
    }
}
