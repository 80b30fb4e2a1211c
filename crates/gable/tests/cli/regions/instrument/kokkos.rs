//! A real Kokkos program, with the flags of rocprofiler-systems's own tests.

use super::super::kokkos::{BASE, OUTPUT, PREFIXED, kokkos};
use super::super::{Row, name_in};
use super::{Scratch, said};

const LABELS: &str = "--label file line return args";
const LOOPS: &str = "-l --dynamic-callsites --traps --allow-overlapping";

/// Runs a case in both modes. `launching` are the words after `-e -v 1`.
fn each_mode(variables: &str, rewriting: &str, launching: &[&str], check: impl Fn(&Scratch, &str)) {
    let Some(program) = kokkos() else { return };
    let variables = format!("{BASE} {variables}");
    let tool = "rocprof-sys-instrument";
    let listing = "--print-instrumented functions";
    let library =
        variables.contains(PREFIXED).then_some(("KOKKOS_TOOLS_LIBS", "librocprof-sys-dl.so"));
    let run = |scratch: &Scratch, commands: &mut [std::process::Command]| {
        let runs = commands.iter_mut().map(|command| said(command.envs(library), Some(0)));
        let text: String = runs.map(|run| run.out + &run.err).collect();
        assert!(text.contains(OUTPUT) && text.contains("[instrumented] step("), "{text}");
        assert!(
            !text.contains("unknown-hash=") && !text.contains("0 instrumented loops"),
            "{text}"
        );
        check(scratch, &text);
    };
    let scratch = Scratch::new();
    let line = format!("{tool} -o out/kokkos.inst -e -v 2 {rewriting}{listing}");
    let record = scratch.launch("rocprof-sys-run", &variables, "out/kokkos.inst".as_ref());
    run(&scratch, &mut [scratch.launch(&line, &variables, program), record]);

    let scratch = Scratch::new();
    let mut launch = scratch.command(&super::super::PREFIX.join("bin").join(tool), &variables);
    launch.args(["-e", "-v", "1"]).args(launching).args(listing.split(' ')).arg("--").arg(program);
    run(&scratch, &mut [launch]);
}

/// From the JSON, since the text cuts long names short.
fn profile(scratch: &Scratch) -> Vec<Row> {
    let row = |row: &serde_json::Value| {
        let [depth, calls] = [&row["depth"], &row["entry"]["laps"]].map(|at| at.as_u64().unwrap());
        (depth, name_in(row["prefix"].as_str().unwrap(), depth), calls)
    };
    scratch.graph("wall_clock").iter().map(row).collect()
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

/// The calls of the rows that are, at any depth, inside rows that begin with each name in turn.
fn calls_along(rows: &[Row], names: &[&str]) -> u64 {
    let mut open: Vec<&str> = Vec::new();
    let found = rows.iter().filter(|(depth, name, _)| {
        open.truncate(*depth as usize);
        open.push(name);
        let mut path = open.iter();
        names.iter().all(|wanted| path.any(|name| name.starts_with(wanted))) && path.len() == 0
    });
    found.map(|row| row.2).sum()
}

#[test]
fn kokkos_regions_are_inside_labelled_functions() {
    let launching = format!("{LABELS} -ME lib(gomp|m-)");
    each_mode(PREFIXED, &format!("{LABELS} "), &words(&launching), |scratch, text| {
        assert!(text.contains("|_[kokkos] add"), "{text}");
        let rows = profile(scratch);
        let step = ["int main(int, char**) [kokkos.cpp:30]", "double step(Kokkos::View<double*"];
        assert_eq!(calls_along(&rows, &step), 5, "{rows:#?}");
        assert_eq!(calls_along(&rows, &[step[1], "[kokkos] add"]), 15);
    });
}

#[test]
fn names_are_plain_without_labels() {
    let launching = format!("{LABELS} -ME lib(gomp|m-)");
    each_mode("USE_KOKKOSP=ON", "", &words(&launching), |scratch, _| {
        let rows = profile(scratch);
        let has_labels = rows.iter().any(|row| row.1.starts_with("int main("));
        let path = if has_labels {
            ["int main(", "double step(", "sum [reduce]"]
        } else {
            ["main", "step", "sum [reduce]"]
        };
        assert_eq!(calls_along(&rows, &path), 5, "{rows:#?}");
    });
}

#[test]
fn perfetto_shows_functions() {
    let variables =
        "PROFILE=OFF PERFETTO_BACKEND=inprocess PERFETTO_FILL_POLICY=ring_buffer USE_KOKKOSP=OFF";
    each_mode(variables, "", &words(&format!("{LOOPS} -ME libgomp")), |scratch, _| {
        let Some(mut rows) = scratch.perfetto_rows() else { return };
        rows.retain(|row| row.1 == "main" || row.1 == "step");
        assert_eq!(
            rows.iter().map(|row| (&*row.1, row.2)).collect::<Vec<_>>(),
            [("main", 1), ("step", 5)]
        );
    });
}

#[test]
fn loops_are_in_the_profile_with_their_lines() {
    let variables = "TRACE=OFF TIMEMORY_COMPONENTS=wall_clock,trip_count,peak_rss USE_KOKKOSP=OFF";
    let mut launching = words("-l --dynamic-callsites -ME libgomp --env");
    launching.push("ROCPROFSYS_TIMEMORY_COMPONENTS=wall_clock peak_rss");
    each_mode(variables, &format!("{LOOPS} "), &launching, |scratch, _| {
        let rows = profile(scratch);
        assert_eq!(calls_along(&rows, &["main", "main [{39,", "step [{23,"]), 5, "{rows:#?}");
        let has_counts = scratch.names_in("out").contains(&"trip_count.txt".to_owned());
        assert_eq!(has_counts, scratch.path("out/kokkos.inst").exists());
    });
}

#[test]
fn functions_go_with_the_category_host() {
    let launching = format!("{LOOPS} -ME libgomp");
    each_mode("USE_KOKKOSP=ON DISABLE_CATEGORIES=host", "", &words(&launching), |scratch, _| {
        let rows = profile(scratch);
        assert_eq!(calls_along(&rows, &["sum [reduce]"]), 5, "{rows:#?}");
        assert!(rows.iter().all(|row| row.1 != "main"), "{rows:#?}");
    });
}
