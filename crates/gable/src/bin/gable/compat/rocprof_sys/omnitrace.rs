//! Omnitrace, as rocprofiler-systems was called before ROCm 6.3.

pub(super) const OLD_PREFIX: &str = "OMNITRACE_";

/// Whether gable was run under one of its names.
pub(super) fn is_own_name() -> bool {
    let program = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    program.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"omnitrace"))
}

/// Today's name of one of its settings. Both are without their prefixes.
pub(super) fn renamed(name: &str) -> &str {
    match name {
        "USE_PERFETTO" => "TRACE",
        "USE_TIMEMORY" => "PROFILE",
        "USE_ROCTRACER" => "USE_ROCM",
        "ROCM_SMI_METRICS" => "AMD_SMI_METRICS",
        _ => name,
    }
}

/// Headers or modules, with its names in them.
pub fn as_omnitrace<'a>(files: &[(&'a str, &str)]) -> Vec<(&'a str, String)> {
    let names = [
        ("rocprofsys", "omnitrace"),
        ("ROCPROFSYS", "OMNITRACE"),
        ("-lrocprof-sys", "-lomnitrace"),
    ];
    let rename =
        |text: &str| names.iter().fold(text.to_owned(), |text, (new, old)| text.replace(new, old));
    files.iter().map(|&(name, text)| (name, rename(text))).collect()
}
