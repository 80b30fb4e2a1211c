//! Damaged files, and paths that are no workload.

use gable_model::WarningKind::{DamagedInput, ImplausibleValue, LostTimestamps, MissingData};

use super::*;

#[test]
fn damage_in_a_wide_file_is_named_and_kept_out() {
    let file = wide(
        "A,B",
        &[
            "0,k,64,10,20,1,1",
            "1,k,64,10,20,1",
            "2,k,64,10,20,oops,3",
            "3,k,64,20,10,4,4",
            "4,k,64,8.1097E+14,8.1098E+14,5,-5",
            "0,k,64,10,20,1,1",
            "5,k,big,10,20,6,6",
            "6,k,64,10,20,,7",
        ],
    );
    let scanned = scan(&[("pmc_perf.csv", &file)]);
    assert_eq!(Vec::from_iter(scanned.dispatches.iter().map(|d| d.id)), [0, 2, 3, 4, 6]);
    assert_eq!([scanned.show("A"), scanned.show("duration_ns")], ["1 ? 4 5 ?", "10 10 ? ? 10"]);
    scanned.assert_warns(DamagedInput, "pmc_perf.csv line 3 is cut short: it has 6 of 7 fields");
    scanned.assert_warns(DamagedInput, "pmc_perf.csv line 4 gives \"A\" as \"oops\"");
    scanned.assert_warns(DamagedInput, "pmc_perf.csv line 5 ends 10 ns before it starts");
    scanned.assert_warns(ImplausibleValue, "line 6 gives \"B\" as -5");
    scanned.assert_warns(DamagedInput, "line 7 repeats dispatch 0");
    scanned.assert_warns(DamagedInput, "line 8 gives Grid_Size as \"big\"");
    scanned.assert_warns(MissingData, "line 9 has no value for \"A\"");
    scanned.assert_warns(LostTimestamps, "2 of 5 dispatches");
}

#[test]
fn damage_in_a_long_file_is_named_and_kept_out() {
    let file = long(&[
        "0,k,64,10,20,A,1.0",
        "0,k,64,10,20,B,\u{1b}[31m",
        "1,k,64,30,40,A,2.0",
        "2,k,64,60,50,A,3.0",
        "2,k,64,60,70,B,30.0",
        "3,k,64,80,90,A,4.0",
        "3,k,64,80,90,B,4",
    ]);
    let scanned = scan(&[("pmc_perf.csv", file.trim_end())]);
    let shown = ["A", "B", "duration_ns"].map(|name| scanned.show(name));
    assert_eq!(shown, ["1 2 3 4", "? ? 30 ?", "10 10 10 10"]);
    scanned.assert_warns(DamagedInput, r#"line 3 gives "B" as "\u{1b}[31m""#);
    scanned.assert_warns(MissingData, "line 4 starts dispatch 1, which lacks 1 of");
    scanned.assert_warns(DamagedInput, "line 5 ends 10 ns before it starts");
    scanned.assert_warns(DamagedInput, "line 8 is cut short in its value");
}

#[test]
fn a_last_value_that_may_be_cut_is_doubted() {
    for file in [wide("A", &["0,k,64,1,2,12"]), long(&["0,k,64,1,2,A,12"])] {
        scan(&[("pmc_perf.csv", file.trim_end())]).assert_warns(DamagedInput, "line 2 has no line");
    }
}

#[test]
fn warnings_are_few_however_much_is_damaged() {
    let rows: Vec<_> = (0..500).map(|id| format!("{id},k,64,10,20,x")).collect();
    let file = wide("A", &Vec::from_iter(rows.iter().map(String::as_str)));
    let scanned = scan(&[("pmc_perf.csv", &file)]);
    assert_eq!(scanned.warnings.len(), 6);
    scanned.assert_warns(DamagedInput, "line 2 ");
    scanned.assert_warns(DamagedInput, "and 495 more");
}

#[test]
fn an_empty_pass_is_named_and_the_others_are_read() {
    let scanned = scan(&[("results_0.csv", ""), ("results_1.csv", &long(&["0,k,64,1,2,A,1"]))]);
    assert_eq!(scanned.show("A"), "1");
    scanned.assert_warns(DamagedInput, "results_0.csv line 1");
}

#[test]
fn letter_case_and_odd_kernel_names_change_nothing() {
    let huge = "x".repeat(6000);
    let file = format!(
        "\u{feff}DISPATCH_ID;kernel_name;start_timestamp;End_TimeStamp;sq_waves;TCC_HIT_SUM;\
         tcc_hit[3];dram__bytes_read.sum\r\n\
         0;null;1;2;1;2;3;4,5\r\n\r\n1;\"a;\"\"b\"\"\";1;2;1;2;3;4.5\r\n2;{huge};1;2;1;2;3;4\r\n"
    );
    let scanned = scan(&[("pmc_perf.csv", &file)]);
    let names: Vec<_> = scanned.dispatches.iter().map(|dispatch| &*dispatch.kernel).collect();
    assert_eq!(names, ["null", "a;\"b\"", &huge]);
    let shown = ["SQ_WAVES", "TCC_HIT_sum", "TCC_HIT[3]", "dram__bytes_read.sum"];
    assert_eq!(shown.map(|name| scanned.show(name)), ["1 1 1", "2 2 2", "3 3 3", "4.5 4.5 4"]);
}

#[test]
fn names_may_be_in_words_and_digits_in_groups_are_named_as_the_cause() {
    let rows = [
        "0,k,64,10,20,1,2",
        "1,k,64,\"1,000\",\"2,000\",\"1,234,567\",1\u{a0}234",
        "2,k,\"1,024\",10,20,1,2",
    ];
    let scanned = scan(&[("pmc_perf.csv", &wide("Cpu Load Bytes,Dram Bytes Read.sum", &rows))]);
    assert_eq!(
        [scanned.show("cpu__load_bytes"), scanned.show("dram__bytes_read.sum")],
        ["1 ?", "2 ?"]
    );
    let named =
        scanned.warnings.iter().filter(|it| it.message.contains("with thousands separators"));
    assert_eq!(named.count(), 4, "{:#?}", scanned.warnings);
}

#[test]
fn a_path_without_dispatches_gets_one_message_that_says_why() {
    let refuse = |files: &[(&str, &str)]| refusal(directory(files).path(), &OpenOptions::default());
    assert!(refuse(&[]).contains("holds no dispatches"));
    assert!(refuse(&[("pmc_perf.csv", LAUNCH)]).contains("holds no dispatches"));
    assert!(refuse(&[("pmc_perf.csv", "")]).contains("pmc_perf.csv: the file is empty"));
    assert!(refuse(&[("results_0.csv", "")]).contains("results_0.csv line 1"));
    assert!(refuse(&[("pmc_perf.csv", &wide("A", &["0,k"]))]).contains("line 2 is cut short"));
    let anonymous = "Kernel_Name,Counter_Name,Counter_Value\nk,A,1\n";
    assert!(refuse(&[("pmc_perf.csv", anonymous)]).contains("no Dispatch_ID column"));
    assert!(refuse(&[("app/MI200/pmc_perf.csv", "")]).ends_with("app/MI200?"));
    assert!(refuse(&[("a/pmc_perf.csv", ""), ("b/pmc_perf.csv", "")]).contains("one of the 2"));
    let empty = TempDir::new().unwrap();
    assert!(refusal(empty.path(), &OpenOptions::default()).contains("is not a workload"));
    assert!(refusal(&empty.path().join("none"), &OpenOptions::default()).contains("cannot read"));
}
