//! `gable analyze` on a small workload of our own, whose every value can be worked out by hand.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{gable, stderr_of, stdout_of};

pub const SYSINFO: &str = "gpu_arch,gpu_model,cu_per_gpu,simd_per_cu,se_per_gpu,wave_size,max_waves_per_cu,\
    max_sclk,max_mclk,total_l2_chan,lds_banks_per_cu,sqc_per_gpu,pipes_per_gpu,num_xcd,num_memory_channels\n\
    gfx90a,MI210,104,4,8,64,32,1700,1600,32,32,56,4,1,32\n";

/// Dispatch `i` of `names` runs on GPU `i % 2` for `i + 1` microseconds, with `10 * (i + 1)` waves.
fn workload(names: &[&str]) -> TempDir {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("sysinfo.csv"), SYSINFO).unwrap();
    let mut file = csv::Writer::from_path(directory.path().join("pmc_perf.csv")).unwrap();
    let header = "Dispatch_ID,Kernel_Name,GPU_ID,Grid_Size,Workgroup_Size,Start_Timestamp,End_Timestamp,SQ_WAVES,SQ_INSTS";
    file.write_record(header.split(',')).unwrap();
    for (id, name) in names.iter().enumerate() {
        let start = 1_000_000 * (id + 1);
        let waves = 10 * (id + 1);
        file.serialize((
            id,
            name,
            id % 2,
            64 * waves,
            64,
            start,
            start + 1000 * (id + 1),
            waves,
            7 * waves,
        ))
        .unwrap();
    }
    directory
}

fn analyze(directory: &TempDir, flags: &str) -> Command {
    let mut command = gable();
    command
        .env_remove("COLUMNS")
        .arg("analyze")
        .arg(directory.path())
        .args(flags.split_whitespace());
    command
}

fn selected(command: &mut Command) -> Vec<(String, u64)> {
    let report: Value =
        serde_json::from_str(&stdout_of(command.args(["--format", "json"]))).unwrap();
    let kernels = report["kernels"].as_array().unwrap().iter();
    kernels
        .map(|kernel| {
            (kernel["name"].as_str().unwrap().to_owned(), kernel["total_ns"].as_u64().unwrap())
        })
        .collect()
}

const NAMES: [&str; 5] = ["scale(float*)", "_Z3addPd", "scale(float*)", "_Z3addPd", "copy"];

#[test]
fn filters_choose_kernels_dispatches_and_gpus() {
    let directory = workload(&NAMES);
    let add = NAMES[1];
    let copy = NAMES[4];
    let scale = NAMES[0];
    for (flags, expected) in [
        ("", vec![(add, 6000), (copy, 5000), (scale, 4000)]),
        ("-k 0 2", vec![(add, 6000), (scale, 4000)]),
        ("-k add(double* ^c.py$", vec![(add, 6000), (copy, 5000)]),
        ("-d 0 2:4", vec![(add, 4000), (scale, 4000)]),
        ("-d >3", vec![(copy, 5000)]),
        ("--gpu-id 0 -k 0", vec![(copy, 5000)]),
        ("--gpu-id 0 1 -k 2 -d 0 3 4", vec![(scale, 1000)]),
    ] {
        let expected: Vec<_> =
            expected.into_iter().map(|(name, ns)| (name.to_owned(), ns)).collect();
        assert_eq!(selected(&mut analyze(&directory, flags)), expected, "{flags}");
    }
    assert_eq!(selected(gable().args(["analyze", "-k", "1"]).arg(directory.path())).len(), 1);
}

#[test]
fn a_filter_or_block_that_names_nothing_is_refused() {
    let directory = workload(&NAMES);
    for (flags, code, cause) in [
        ("-k 3", 1, "they are numbered from 0 to 2"),
        ("-k 0 gemm", 1, "\"gemm\""),
        ("-d 9", 1, "the id 9"),
        ("--gpu-id 0 7", 1, "GPU 7"),
        ("-b 2.1.99", 1, "--list-metrics gfx90a"),
        ("--explain 2", 1, "not the id of a metric"),
        ("-d 4:2", 2, "a range such as"),
        ("--specs-correction speed:1", 2, "speed"),
        ("--tui", 2, "no --tui"),
    ] {
        let message = stderr_of(&mut analyze(&directory, flags), code);
        assert!(message.contains(cause), "{flags}: {message}");
    }
}

#[test]
fn the_default_view_is_one_screen_of_distinct_names_without_colour() {
    let long = |index| {
        format!("void ns::apply<{}, ns::Op{index}>(double*)", "ns::Layout<int, 3>, ".repeat(300))
    };
    let names: Vec<_> = (0..40).map(long).collect();
    let directory = workload(&names.iter().map(String::as_str).collect::<Vec<_>>());
    for (columns, width) in [("", 120), ("300", 120), ("72", 72)] {
        let text = stdout_of(analyze(&directory, "").env("COLUMNS", columns));
        assert!(text.lines().count() <= 50 && !text.contains('\x1b'), "{text}");
        assert!(text.lines().all(|line| line.chars().count() <= width), "{text}");
        assert!((30..40).all(|index| text.contains(&format!("Op{index}"))), "{text}");
    }
    assert!(
        stdout_of(analyze(&directory, "").env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR"))
            .contains('\x1b')
    );
}

#[test]
fn kernel_names_stay_text() {
    let names = ["=HYPERLINK(\"x\",\"y\")", "clear\x1b[2J\nscreen", "null"];
    let directory = workload(&names);
    for flags in ["", "--all", "--list-stats", "--format csv"] {
        let text = stdout_of(analyze(&directory, flags).env("CLICOLOR_FORCE", "1"));
        assert!(
            text.contains("clear\\u{1b}[2J\\nscreen") && !text.contains("\x1b[2J"),
            "{flags}: {text}"
        );
    }
    assert!(stdout_of(&mut analyze(&directory, "--format csv")).contains(",\"'=HYPERLINK("));
    let in_json: Vec<_> =
        selected(&mut analyze(&directory, "")).into_iter().rev().map(|(name, _)| name).collect();
    assert_eq!(in_json, names);
}

#[test]
fn display_flags_change_only_what_is_shown() {
    let directory = workload(&NAMES);
    let text = stdout_of(&mut analyze(
        &directory,
        "-b 7.2 -n per_wave -t us --decimal 1 --cols 0 1 --max-stat-num 1 --kernel-verbose 0",
    ));
    let rows: Vec<_> =
        text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for row in [
        "# Kernel_Name Count Sum(us) Mean(us) Median(us) Percent",
        "0 add 2 6.0 3.0 3.0 40.0",
        "Metric_ID Metric Avg",
        "7.2.2 Instructions per wavefront 7.0",
    ] {
        assert!(rows.iter().any(|found| found == row), "{row} in {text}");
    }
    assert!(!text.contains("copy"), "{text}");
}

#[test]
fn each_kernel_can_have_its_own_tables() {
    let cells = stdout_of(&mut analyze(&workload(&NAMES), "-b 7.1.0 --per-kernel --format csv"));
    for cell in ["Avg,1920,", "Avg [kernel 1],3200,", "Max [kernel 2],1920,"] {
        assert!(cells.contains(&format!("7.1.0,Grid Size,{cell}")), "{cell} in {cells}");
    }
}

#[test]
fn a_metric_is_explained_with_its_inputs() {
    let text = stdout_of(&mut analyze(&workload(&NAMES), "--explain 7.2.2 -k copy"));
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in ["Formula instructions / SQ_WAVES", "Avg 7 ", "SQ_INSTS 350", "SQ_WAVES 50"] {
        assert!(words.contains(part), "{part} in {text}");
    }
}

#[test]
fn catalogues_are_listed_without_a_workload() {
    assert!(
        stdout_of(gable().args(["analyze", "--list-metrics", "gfx942"]))
            .contains("2.1.9 -> VALU Utilization")
    );
    assert!(stdout_of(gable().args(["analyze", "--list-blocks", "gfx115x"])).contains("gcea"));
    assert!(
        stdout_of(&mut analyze(&workload(&NAMES), "--list-available-metrics"))
            .contains("2.1.8 -> VALU Utilization")
    );
}

#[test]
fn saved_tables_repeat_exactly_and_replace_nothing() {
    let directory = workload(&NAMES);
    let out = TempDir::new().unwrap();
    let save = |name: &str, flags: &str| {
        let mut command = analyze(&directory, flags);
        command.arg("--save-dfs").arg(out.path().join(name));
        command
    };
    let contents = |name: &str| {
        let files = fs::read_dir(out.path().join(name)).unwrap().map(|entry| entry.unwrap());
        files
            .map(|file| (file.file_name(), fs::read_to_string(file.path()).unwrap()))
            .collect::<std::collections::BTreeMap<_, _>>()
    };
    for name in ["first", "second", "second"] {
        stdout_of(&mut save(name, "--max-stat-num 1"));
    }
    let first = contents("first");
    assert_eq!(first, contents("second"));
    assert_eq!(
        first[std::ffi::OsStr::new("0.1_Top_Kernels.csv")].lines().nth(2),
        Some("copy,1,5000.00,5000.00,5000.00,33.33")
    );
    assert!(
        first[std::ffi::OsStr::new("2.1_System_Speed-of-Light.csv")]
            .starts_with("Metric,Avg,Unit,Peak,Percent of Peak\nVALU FLOPs,,GFLOP/s,22630.40,\n")
    );

    assert!(stderr_of(&mut save("first", "--decimal 5"), 1).contains("--overwrite"));
    assert_eq!(first, contents("first"));
    stdout_of(&mut save("first", "--decimal 5 --overwrite"));
    assert_ne!(first, contents("first"));
    assert_eq!(
        fs::read_dir(directory.path()).unwrap().count(),
        2,
        "nothing is written into the input"
    );
}

#[test]
fn own_panels_come_in_either_format() {
    let directory = workload(&NAMES);
    let config = TempDir::new().unwrap();
    let cells = || stdout_of(analyze(&directory, "--format csv --config-dir").arg(config.path()));
    assert!(
        stderr_of(analyze(&directory, "--config-dir").arg(config.path()), 1)
            .contains("no .gable or .yaml file")
    );

    fs::write(
        config.path().join("mine.gable"),
        "panel 41 twice \"Mine\" table 1 \"T\" \"Twice\" = 2 * SQ_WAVES",
    )
    .unwrap();
    assert!(cells().contains("41.1.0,Twice,Avg,60,") && cells().contains("\n2.1.0,"));

    fs::create_dir(config.path().join("gfx90a")).unwrap();
    fs::write(
        config.path().join("gfx90a/4000.yaml"),
        include_str!("../../../gable-metrics/tests/engine/panel.yaml"),
    )
    .unwrap();
    let with_yaml = cells();
    for cell in [
        "40.1.0,Launched,Avg,30,Waves per kernel,",
        "40.1.0,Launched,Max,50,",
        "40.1.1,Per microsecond,Avg,10,",
        "41.1.0,Twice",
    ] {
        assert!(with_yaml.contains(cell), "{cell} in {with_yaml}");
    }
    assert!(!with_yaml.contains("\n2.1.0,"), "YAML panels take the place of ours");
}

#[test]
fn the_old_names_show_every_table_in_their_own_default_unit() {
    let directory = workload(&NAMES);
    let prefix = TempDir::new().unwrap();
    for _ in 0..2 {
        stdout_of(gable().arg("shims").arg(prefix.path()));
    }
    for (tool, unit) in [("omniperf", "per wave"), ("rocprof-compute", "per kernel")] {
        let program = prefix.path().join("bin").join(tool);
        let text = stdout_of(
            Command::new(&program).args(["analyze", "-V", "--path"]).arg(directory.path()),
        );
        assert!(
            text.contains("17. L2 Cache") && text.contains(&format!("requests are {unit}")),
            "{text}"
        );
        let mut gui = Command::new(&program);
        gui.args(["analyze", "--gui", "-p"]).arg(directory.path());
        let said = stderr_of(gui.env("BROWSER", "true").env("TMPDIR", prefix.path()), 0);
        let page = said.split("The page is ").nth(1).unwrap().split(". ").next().unwrap();
        assert!(fs::read_to_string(page).unwrap().contains("L2 Cache"));
    }

    let taken = prefix.path().join("bin/omniperf");
    fs::remove_file(&taken).unwrap();
    fs::write(&taken, "the real one").unwrap();
    assert!(stderr_of(gable().arg("shims").arg(prefix.path()), 1).contains("--overwrite"));
    assert_eq!(fs::read_to_string(taken).unwrap(), "the real one");
}
