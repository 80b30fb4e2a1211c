//! The three verbs on a trace of our own, and on files that are not right.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{ODD_NAME, convert, example, query, report, sum};
use crate::{gable, stderr_of, stdout_of};

#[test]
fn graphs_are_told_apart_by_their_kernels_and_numbered_in_dispatch_order() {
    let scratch = TempDir::new().unwrap();
    let report = report([example(scratch.path(), 500)]);
    assert_eq!((&report["graph_launches"], &report["lost_records"]), (&json!(4), &json!(0)));
    assert!(report["hot_functions"].as_array().unwrap().is_empty());
    let [one, two] = &report["processes"][0]["graphs"].as_array().unwrap()[..] else {
        panic!("{report}")
    };
    assert_eq!(
        [&one["launches"], &one["gpu_ns"], &two["launches"], &two["gpu_ns"]],
        [2, 300, 2, 200]
    );
    assert_eq!([&one["nodes"][0]["name"], &one["nodes"][1]["name"]], ["first", ODD_NAME]);
    assert_eq!(report["processes"][0]["gpus"][0]["busy_ns"], 600);

    let text = stdout_of(gable().arg("report").arg(scratch.path()).env("COLUMNS", "80"));
    assert!(text.contains("Graph nodes") && !text.contains('\u{1b}'), "{text}");
    assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
}

#[test]
fn graph_ids_are_where_scripts_for_rocprofv3_look() {
    let scratch = TempDir::new().unwrap();
    let output = convert(&example(scratch.path(), 500), "-f json,csv");
    let text = |name| fs::read_to_string(output.path().join(name)).unwrap();
    let json: Value = serde_json::from_str(&text("out_results.json")).unwrap();
    let records = &json["rocprofiler-sdk-tool"][0]["buffer_records"];
    let ids =
        |kernel: &Value| json!([kernel["kind"], kernel["graph_exec_id"], kernel["graph_node_id"]]);
    assert_eq!(
        [0, 6].map(|at| ids(&records["kernel_dispatch"][at])),
        [json!([11, 1, 1]), json!([11, 0, 0])]
    );
    assert_eq!(records["graph_launch"][1]["graph_exec_id"], json!({"handle": 2}));
    assert_eq!(records["graph_launch"], records["hip_graph"]);
    assert_eq!(text("out_graph_launch_trace.csv").lines().count(), 5);
    assert!(
        text("out_kernel_trace.csv").contains(r#""Stream_Id","Graph_Exec_Id","Graph_Node_Id""#)
    );
    assert!(text("out_kernel_trace.csv").contains("\"'=k<"), "a spreadsheet would run the name");

    let direct = convert(scratch.path(), "-f csv --csv-layout rocprofv3");
    assert!(
        !fs::read_to_string(direct.path().join("out_kernel_trace.csv")).unwrap().contains("Graph_")
    );
    assert!(!direct.path().join("out_graph_launch_trace.csv").exists());
}

#[test]
fn a_run_in_many_formats_counts_once_and_two_processes_twice() {
    let scratch = TempDir::new().unwrap();
    let input = example(&example(scratch.path(), 500), 600);
    assert_eq!(sum(&report([&input, &input])["kernels"], "calls"), 14);
    for formats in
        ["rocpd", "json", "csv", "csv --csv-layout rocprofv3", "csv json rocpd pftrace --stats"]
    {
        let report = report([convert(&input, &format!("-f {formats}")).path()]);
        assert_eq!(
            (sum(&report["kernels"], "calls"), &report["graph_launches"]),
            (14, &json!(8)),
            "{formats}"
        );
    }
    let sql = "SELECT pid, count(*) AS n FROM kernels GROUP BY pid";
    assert_eq!(query(&input, sql), json!([{"pid": 500, "n": 7}, {"pid": 600, "n": 7}]));
}

#[test]
fn a_window_is_given_by_times_shares_or_markers() {
    let scratch = TempDir::new().unwrap();
    let input = example(scratch.path(), 500);
    let kernels = |flags: &str| {
        let words = flags.split(' ').map(Into::into).chain([input.clone()]);
        sum(&report(words)["kernels"], "calls")
    };
    assert_eq!(kernels("--start 2450"), 5);
    assert_eq!(kernels("--start 2450 --inclusive false"), 4);
    assert_eq!(kernels("--end 50%"), 3);
    assert_eq!(kernels("--end-marker loop"), 6);
    let complaint = stderr_of(gable().args(["report", "--start-marker", "nope"]).arg(&input), 1);
    assert!(complaint.contains("no marker \"nope\""), "{complaint}");
}

#[test]
fn nothing_is_overwritten_or_changed_unasked() {
    let scratch = TempDir::new().unwrap();
    let output = convert(&example(scratch.path(), 500), "-f rocpd");
    let database = output.path().join("out_results.db");
    let before = fs::read(&database).unwrap();
    let mut again = gable();
    again
        .arg("convert")
        .arg(scratch.path())
        .arg("-d")
        .arg(output.path())
        .args(["-f", "csv", "rocpd"]);
    assert!(stderr_of(&mut again, 1).contains("out_results.db exists"));
    assert!(
        stderr_of(gable().arg("query").arg(&database).arg("DROP VIEW kernels"), 1).contains("TEMP")
    );
    assert_eq!(
        (fs::read(&database).unwrap(), output.path().read_dir().unwrap().count()),
        (before, 1)
    );
    assert!(stdout_of(again.arg("--overwrite")).contains("out_kernel_trace.csv"));
}

#[test]
fn a_foreign_file_is_named_and_the_rest_is_read() {
    let scratch = TempDir::new().unwrap();
    let good = example(&scratch.path().join("good"), 500);
    for (name, contents, reason) in [
        ("notes.txt", "hello\n", "is not a trace"),
        ("empty.csv", "", "empty"),
        ("torch.json", r#"{"traceEvents": []}"#, "is not a trace"),
        ("cut.json", r#"{"rocprofiler-sdk-tool": [{"meta"#, "cut short"),
        ("out.pftrace", "\n\u{2}P\u{1}", "no events"),
        ("stats.csv", "Name,Calls,TotalDurationNs\nk,1,2\n", "statistics"),
        (
            "rounded.csv",
            "Kernel_Name,Start_Timestamp,End_Timestamp\nk,4.03E+12,4.03E+12\n",
            "spreadsheet",
        ),
        ("bad.db", "SQLite format 3\0 and no more", "cannot read"),
    ] {
        let path = scratch.path().join(name);
        fs::write(&path, contents).unwrap();
        let complaint = stderr_of(gable().arg("report").arg(&path), 1);
        assert!(complaint.contains(name) && complaint.contains(reason), "{complaint}");
        let both = report([&path, &good]);
        assert!(both["warnings"][0]["message"].as_str().unwrap().contains(name), "{both}");
        assert_eq!(sum(&both["kernels"], "calls"), 7);
    }
    assert!(stderr_of(gable().arg("report").arg(&good).arg("absent"), 1).contains("absent"));
}

#[test]
fn a_file_saved_by_a_spreadsheet_reads_the_same_but_for_its_row_of_totals() {
    let scratch = TempDir::new().unwrap();
    let path = scratch.path().join("saved.csv");
    let text = "\u{feff}My run\r\nkind;kernel name;start timestamp;end timestamp\r\n\r\n\
                KERNEL_DISPATCH;a, b;10;30\r\nKERNEL_DISPATCH;a, b;40;45\r\nTotal;;50;75\r\n";
    fs::write(&path, text).unwrap();
    let report = report([&path]);
    assert_eq!(
        (sum(&report["kernels"], "total_ns"), &report["kernels"][0]["name"]),
        (25, &json!("a, b"))
    );
    assert!(report["warnings"][0]["message"].as_str().unwrap().contains("line 6"), "{report}");
}

#[test]
fn query_formats_and_mistakes() {
    let scratch = TempDir::new().unwrap();
    let input = example(scratch.path(), 500);
    let sql =
        "SELECT name, sqrt(count(*) * 8) AS n, NULL AS none FROM kernels WHERE graph_node_id = 1";
    let run = |format| stdout_of(gable().args(["query", "-f", format]).arg(&input).arg(sql));
    assert_eq!(run("csv"), "name,n,none\n\"'=k<\"\"a\"\", b>\n</script>\\u{1b}[2J\",4.0,\n");
    assert_eq!(query(&input, sql), json!([{"name": ODD_NAME, "n": 4.0, "none": null}]));
    assert_eq!(run("md").lines().count(), 3);
    assert!(run("text").contains("4.000  NULL"), "{}", run("text"));
    assert!(
        stderr_of(gable().arg("query").arg(&input).arg("SELECT * FROM kernel"), 1)
            .contains("top_kernels")
    );
    assert!(stderr_of(gable().arg("query").arg(&input), 2).contains("SELECT"));
    let views = query(&input, "SELECT name FROM sqlite_master WHERE type = 'view'");
    let counts = views
        .as_array()
        .unwrap()
        .iter()
        .map(|view| format!("(SELECT count(*) FROM {})", view["name"]));
    let all = query(&input, &format!("SELECT {} AS n", counts.collect::<Vec<_>>().join(" + ")));
    assert!(all[0]["n"].as_u64().unwrap() > 0, "every view can be queried");
}
