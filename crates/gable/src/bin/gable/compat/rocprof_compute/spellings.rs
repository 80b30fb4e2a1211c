//! The flags of rocprof-compute that are other names for gable's.

use std::ffi::OsString;

type Spellings = &'static [(&'static str, &'static [&'static str])];

const IN_BOTH: Spellings = &[
    ("--speed-of-light", &["--block=2"]),
    ("--memory-chart", &["--block=3"]),
    ("--roofline-data-types", &["--roofline-data-type"]),
    ("--roofline-mem-level", &["--mem-level"]),
    ("--roofline-sort", &["--sort"]),
];

const IN_PROFILE: Spellings = &[
    ("--roofline", &["--roof-only"]),
    ("--roofline-bench-only", &["--bench-only"]),
    ("--roofline-device", &["--device"]),
    ("--attach-pid", &["--pid"]),
];

const IN_ANALYZE: Spellings = &[
    ("--roofline", &["--block=4"]),
    ("--debug-table-view", &["--view=table"]),
    ("--db", &["--output-format=db", "--output-name"]),
];

/// The command line of `mode`, in gable's words.
pub fn respelled(mode: &str, mut words: Vec<OsString>) -> Vec<OsString> {
    let own = if mode == "profile" { IN_PROFILE } else { IN_ANALYZE };
    let program =
        words.split_off(words.iter().position(|word| word == "--").unwrap_or(words.len()));
    let respell = |word: OsString| {
        let text = word.to_str().unwrap_or_default();
        let (flag, value) = text.split_at(text.find('=').unwrap_or(text.len()));
        match own.iter().chain(IN_BOTH).find(|(old, _)| *old == flag) {
            Some((_, [others @ .., last])) => {
                others.iter().map(OsString::from).chain([format!("{last}{value}").into()]).collect()
            }
            _ => vec![word],
        }
    };
    words.into_iter().flat_map(respell).chain(program).collect()
}
