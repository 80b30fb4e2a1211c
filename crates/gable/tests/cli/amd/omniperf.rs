//! The scenarios of Omniperf's own tests of `profile`, through that name, with rows and values.

use std::collections::BTreeSet;
use std::fs;

use super::{Chip, MI100, MI210, Machine, counters};
use crate::{stderr_of, stdout_of};

const KERNEL: &str = "vecCopy(double*, double*, double*, int, int)";
const LEVELS: [&str; 5] = [
    "SQ_IFETCH_LEVEL.csv",
    "SQ_INST_LEVEL_LDS.csv",
    "SQ_INST_LEVEL_SMEM.csv",
    "SQ_INST_LEVEL_VMEM.csv",
    "SQ_LEVEL_WAVES.csv",
];
const ROOFLINE: [&str; 1] = ["roofline.csv"];
const PLOTS: [&str; 2] = ["empirRoof_gpu-ALL_fp32.pdf", "empirRoof_gpu-ALL_int8_fp16.pdf"];
/// Enough for one pass, where the counters are not the subject.
const FEW: &str = "--ipblocks CPF --no-roof";

fn vcopy() -> String {
    format!("for tag in 1 2 3; do k $tag '{KERNEL}' 1048576; done")
}

/// Returns the machine, and what was printed.
fn run(chip: Chip, flags: &str, script: &str) -> (Machine, String) {
    let machine = Machine::with(&[chip; 2]);
    let printed =
        stdout_of(&mut machine.profile("omniperf", &format!("-n app_1 -VVV {flags}"), script));
    (machine, printed)
}

/// Checks the list of files, and that each table of dispatches has these launches.
#[track_caller]
fn assert_workload(machine: &Machine, passes: usize, others: &[&[&str]], tags: &[i64]) {
    let always = ["gable-timeline", "gable.json", "pmc_perf.csv", "sysinfo.csv", "timestamps.csv"];
    let named = always.into_iter().chain(others.concat()).map(String::from);
    let expected =
        BTreeSet::from_iter(named.chain((0..passes).map(|n| format!("pmc_perf_{n}.csv"))));
    assert_eq!(machine.files(), expected);
    assert_eq!(machine.lines("runs").len(), passes + 1);
    let is_table = |name: &&String| ["pmc", "SQ", "time"].iter().any(|it| name.starts_with(it));
    expected.iter().filter(is_table).for_each(|file| machine.assert_rows(file, tags));
}

#[test]
fn a_full_profile_has_every_kind_of_file() {
    let (mi100, _) = run(MI100, "", &vcopy());
    assert_workload(&mi100, 10, &[&LEVELS], &[1, 2, 3]);

    let (mi210, _) = run(MI210, "", &vcopy());
    assert_workload(&mi210, 13, &[&LEVELS, &ROOFLINE], &[1, 2, 3]);
    let row = &mi210.rows("pmc_perf.csv")[2];
    let launch = ["Dispatch_ID", "Kernel_Name", "GPU_ID", "Grid_Size", "LDS_Per_Workgroup", "SGPR"];
    assert_eq!(launch.map(|it| &row[it]), ["2", KERNEL, "0", "1048576", "512", "16"]);
    assert!(row.contains_key("TCC_HIT[31]") && !row.contains_key("TCC_HIT[32]"));
    let system = &mi210.rows("sysinfo.csv")[0];
    let fields = ["gpu_arch", "gpu_model", "gpu_series", "cu_per_gpu", "total_l2_chan", "max_sclk"];
    assert_eq!(fields.map(|it| &system[it]), ["gfx90a", "MI210", "MI200", "104", "32", "1700"]);
    // The stand-in moves the benchmark's 4 GiB in 2 ms.
    let bandwidth: f64 = mi210.rows("roofline.csv")[0]["HBMBw"].parse().unwrap();
    assert_eq!(bandwidth.round(), 2147.0);

    let cells = stdout_of(&mut mi210.tool("omniperf", "analyze -p out -b 7.1.2 --format csv"));
    let waves = mi210.value("SPI_CSN_WAVE", 2);
    assert!(cells.contains(&format!("Avg,{waves}")), "{cells}");
}

#[test]
fn no_roof_measures_nothing_and_device_chooses_what_is_measured() {
    let (machine, _) = run(MI210, "--no-roof", &vcopy());
    assert_workload(&machine, 13, &[&LEVELS], &[1, 2, 3]);
    assert!(machine.lines("hip-devices").is_empty());

    for device in ["0", "1"] {
        let (machine, _) = run(MI210, &format!("--device {device} -b CPF"), &vcopy());
        assert_workload(&machine, 4, &[&ROOFLINE], &[1, 2, 3]);
        assert_eq!(machine.lines("hip-devices"), [device]);
        assert_eq!(machine.rows("roofline.csv")[0]["device"], device);
    }
}

#[test]
fn hardware_blocks_give_their_own_counters_in_the_fewest_passes() {
    for (blocks, passes_on_mi100, passes_on_mi210) in [
        ("SQ", 5, 10),
        ("SQC", 3, 3),
        ("TA", 8, 8),
        ("TD", 3, 4),
        ("TCP", 10, 10),
        ("TCC", 10, 10),
        ("SPI", 3, 3),
        ("CPC", 5, 5),
        ("CPF", 4, 4),
        ("SQ CPC", 5, 10),
        ("SQ TA", 8, 10),
        ("SQ SPI", 5, 10),
        ("SQ SQC TCP CPC", 10, 13),
        ("SQ SPI TA TCC CPF", 10, 10),
    ] {
        let asked = BTreeSet::from_iter(blocks.split(' '));
        let levels = if asked.contains("SQ") { &LEVELS[..] } else { &[] };
        for (chip, passes, roofline) in
            [(MI100, passes_on_mi100, &[][..]), (MI210, passes_on_mi210, &ROOFLINE)]
        {
            let (machine, _) = run(chip, &format!("--ipblocks {blocks}"), &vcopy());
            assert_workload(&machine, passes, &[levels, roofline], &[1, 2, 3]);
            let row = &machine.rows("pmc_perf.csv")[0];
            let own = counters(row).into_iter().filter(|name| *name != "SQ_WAVES");
            let found = own.map(|name| name.split('_').next().unwrap()).filter(|it| *it != "GRBM");
            assert_eq!(BTreeSet::from_iter(found), asked);
        }
    }
}

#[test]
fn a_kernel_is_chosen_by_its_name_as_rocprof_spelled_it() {
    let machine = Machine::with(&[MI210]);
    let mut command = machine.tool("omniperf", &format!("profile -n app_1 -VVV -p out {FEW}"));
    command.args(["--kernel", &format!("{KERNEL} [clone .kd]"), "--", "sh", "app"]);
    stdout_of(command.arg(format!("k 9 fill; {}", vcopy())));
    assert_workload(&machine, 4, &[], &[1, 2, 3]);
    assert_eq!(machine.rows("pmc_perf.csv")[0]["Dispatch_ID"], "1");
    assert!(!machine.lines("counted").contains(&"9".into()));
}

#[test]
fn dispatches_are_those_of_the_process_from_zero() {
    let script = format!("k 9 fill; {}", vcopy());
    for (dispatch, tags) in [("0", &[9][..]), ("0:2", &[9, 1]), ("2", &[2]), ("0 3", &[9, 3])] {
        let (machine, _) = run(MI210, &format!("{FEW} --dispatch {dispatch}"), &script);
        assert_workload(&machine, 4, &[], tags);
    }
}

#[test]
fn name_levels_and_summaries_change_what_is_printed_and_not_what_is_kept() {
    let name = "void ns::k<A<B<C<D<int> > > >, 2>(float*)";
    let mut shown = BTreeSet::new();
    for level in 0..=5 {
        let flags = format!("{FEW} --kernel-verbose {level} --kernel-summaries vcopy");
        let (machine, printed) = run(MI210, &flags, &format!("k 7 '{name}'"));
        assert_workload(&machine, 4, &[], &[7]);
        assert_eq!(machine.rows("pmc_perf.csv")[0]["Kernel_Name"], name);
        let expected = gable_report::names::at_level(name, level).replace("void ", "");
        let is_summary = |line: &str| line.contains(&expected) && line.contains("7000.00");
        assert!(printed.lines().any(is_summary), "{expected}\n{printed}");
        shown.insert(expected);
    }
    assert_eq!(shown.len(), 6);
}

#[test]
fn the_join_type_decides_whether_another_grid_is_the_same_dispatch() {
    let script = "k 1 copy; k 2 scale $((run * 256))";
    for (join, tags, warning) in
        [("grid", [1, -2], "lack counters"), ("kernel", [1, 2], "had another shape")]
    {
        let (machine, _) = run(MI210, &format!("{FEW} --join-type {join}"), script);
        assert_workload(&machine, 4, &[], &tags);
        let stderr = stderr_of(&mut machine.tool("omniperf", "analyze -p out"), 0);
        assert!(
            stderr.contains(&format!("1 of 2 launches (first: \"scale\") {warning}")),
            "{stderr}"
        );
    }
}

fn text_of(machine: &Machine, pdf: &str) -> String {
    String::from_utf8_lossy(&fs::read(machine.path("out").join(pdf)).unwrap()).into_owned()
}

#[test]
fn roof_only_takes_three_passes_and_draws() {
    let (machine, _) = run(MI210, "--roof-only --kernel-names", &vcopy());
    assert_workload(&machine, 3, &[&ROOFLINE, &PLOTS, &["kernelName_legend.pdf"]], &[1, 2, 3]);
    assert!(text_of(&machine, "kernelName_legend.pdf").contains("vecCopy"));
    assert!(text_of(&machine, PLOTS[0]).contains("HBM: 2.15 TB/s"));

    for (sort, points) in [("kernels", 1), ("dispatches", 3)] {
        let (machine, _) = run(MI210, &format!("--roof-only --sort {sort}"), &vcopy());
        assert_workload(&machine, 3, &[&ROOFLINE, &PLOTS], &[1, 2, 3]);
        assert_eq!(text_of(&machine, PLOTS[0]).matches("vecCopy").count(), points);
    }
}

#[test]
fn memory_levels_choose_the_roofs_that_are_drawn() {
    for levels in ["HBM", "L2", "vL1D", "LDS", "HBM LDS", "vL1D LDS", "L2 vL1D LDS"] {
        let (machine, _) = run(MI210, &format!("--roof-only --mem-level {levels}"), &vcopy());
        assert_workload(&machine, 3, &[&ROOFLINE, &PLOTS], &[1, 2, 3]);
        let plot = text_of(&machine, PLOTS[0]);
        let drawn = ["HBM", "L2", "vL1D", "LDS"]
            .into_iter()
            .filter(|it| plot.contains(&format!("{}: ", it.replace("vL1D", "L1"))));
        assert_eq!(Vec::from_iter(drawn).join(" "), levels);
    }
}

#[test]
fn a_gpu_without_flop_counters_refuses_roof_only_before_it_runs() {
    let machine = Machine::with(&[MI100]);
    for flags in ["--kernel-names", "--sort kernels", "--sort dispatches", "--mem-level HBM"] {
        let stderr = stderr_of(
            &mut machine.profile("omniperf", &format!("--roof-only {flags}"), &vcopy()),
            1,
        );
        assert!(stderr.contains("gfx908 has none"), "{stderr}");
    }
    assert!(machine.lines("runs").is_empty() && !machine.path("out").exists());
}

#[test]
fn each_name_has_its_own_directory_and_its_own_dispatches() {
    let machine = Machine::with(&[MI210]);
    for (tool, directory, tags) in [
        ("omniperf", "a/mi200", &[2][..]),
        ("rocprof-compute", "b/MI210", &[1, 2]),
        ("gable", "c", &[2]),
    ] {
        let words = format!("profile -n {} --rerun -b 7.1 -d 1 -- sh app", &directory[..1]);
        stdout_of(machine.tool(tool, &words).arg("k 1 a; k 2 b; k 3 a"));
        fs::rename(machine.path("workloads").join(directory), machine.path("out")).unwrap();
        machine.assert_rows("pmc_perf.csv", tags);
        fs::remove_dir_all(machine.path("out")).unwrap();
    }
}
