//! The flags of Omniperf and rocprof-compute that gable lacks, and what to use in their place.

type Lacking = &'static [(&'static [&'static str], &'static str)];

const IN_BOTH: Lacking = &[
    (&["--specs", "-s"], "`gable doctor` lists the devices"),
    (&["--experimental"], "leave it out"),
];

const IN_PROFILE: Lacking = &[
    (
        &["--format-rocprof-output", "--retain-rocpd-output"],
        "workloads are CSV, and `gable analyze --output-format db` exports one",
    ),
    (&["--subpath"], "write %hostname% or %gpumodel% in -p"),
    (&["--attach-pid", "--attach-duration-msec"], "use --pid and --duration"),
    (&["--spatial-multiplexing"], "--iteration-multiplexing takes one run"),
    (
        &["--hip-trace", "--kokkos-trace", "--torch-trace", "--triton-trace", "--ml-api-trace"],
        "a profile keeps its timeline anyway, and `gable trace` records one alone",
    ),
    (
        &["--rocprofiler-sdk-tool-path", "--rocprofiler-sdk-library-path", "--no-native-tool"],
        "it runs the rocprofv3 on the PATH or under ROCM_PATH",
    ),
    (&["--use-rocscope", "--i-feel-lucky"], "--top N counts the costliest kernels"),
];

const IN_ANALYZE: Lacking = &[
    (&["-g"], "--explain ID shows a formula and its inputs"),
    (&["--verbose", "-V"], "leave it out"),
    (&["--membw-analysis"], "-b 30 shows that panel"),
    (&["--gui", "--random-port", "--tui"], "--html FILE writes a page to explore"),
    (
        &[
            "--list-torch-operators",
            "--list-triton-operators",
            "--torch-operator",
            "--triton-operator",
        ],
        "`rocprof-compute analyze` has it, and `gable report` lists the operators",
    ),
];

/// What to say of a flag that the parser of `verb` does not know, if the old tools have it.
pub fn refusal(verb: &str, flag: &str) -> Option<String> {
    let own = match verb {
        "profile" => IN_PROFILE,
        "analyze" => IN_ANALYZE,
        _ => return None,
    };
    let (names, instead) = own.iter().chain(IN_BOTH).find(|(names, _)| names.contains(&flag))?;
    let name = if flag.starts_with("--") { flag } else { names[0] };
    Some(format!("gable {verb} has no {name}; {instead}"))
}
