//! rocprofv3's input files: lines of counters, or jobs in YAML or JSON whose keys are its flags.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail};
use clap::CommandFactory;
use serde::Deserialize;
use serde_json::Value;

use super::flags::{Tool, is_of_rocm};

const MAX_BYTES: usize = 4 << 20;

/// One run.
#[derive(Debug, Default, PartialEq)]
pub struct Job {
    /// Its flags.
    pub words: Vec<OsString>,
    /// What the name of its directory begins with, if there are several.
    pub directory: &'static str,
}

/// The flag that a key stands for.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
struct Flag(String);

impl TryFrom<String> for Flag {
    type Error = String;

    fn try_from(key: String) -> Result<Self, String> {
        let name = key.trim().to_lowercase().replace('_', "-");
        let tool = Tool::command();
        let known = Vec::from_iter(tool.get_arguments().filter_map(|flag| flag.get_long()));
        if known.contains(&&*name) && name != "input" || is_of_rocm(&format!("--{name}")) {
            return Ok(Self(format!("--{name}")));
        }
        let keys = Vec::from_iter(known.iter().map(|name| name.replace('-', "_")));
        Err(gable::no_such("key", &key, keys.iter().map(String::as_str)))
    }
}

#[derive(Deserialize)]
struct Jobs {
    jobs: Vec<std::collections::BTreeMap<Flag, Value>>,
}

fn add_words(value: Value, words: &mut Vec<OsString>) {
    match value {
        Value::Array(items) => items.into_iter().for_each(|item| add_words(item, words)),
        Value::String(text) => words.push(text.into()),
        other => words.push(other.to_string().into()),
    }
}

fn of_jobs(Jobs { jobs }: Jobs) -> Vec<Job> {
    let job = |keys: std::collections::BTreeMap<Flag, Value>| {
        let mut words = Vec::new();
        for (Flag(flag), value) in keys.into_iter().filter(|(_, value)| !value.is_null()) {
            if value.as_array().is_none_or(|items| !items.is_empty()) {
                words.push(flag.into());
                add_words(value, &mut words);
            }
        }
        Job { words, directory: "pass_" }
    };
    jobs.into_iter().map(job).collect()
}

fn of_lines(text: &str) -> anyhow::Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for (line, number) in text.lines().flat_map(|line| line.split('\r')).zip(1..) {
        let line = line.split('#').next().unwrap_or_default().trim();
        let (key, counters) = line.split_once(':').unwrap_or((line, ""));
        let counters = counters.split([',', ';']).flat_map(str::split_whitespace);
        let words = Vec::from_iter(["--pmc"].into_iter().chain(counters).map(OsString::from));
        if key.trim().eq_ignore_ascii_case("pmc") && words.len() > 1 {
            jobs.push(Job { words, directory: "pmc_" });
        } else if !line.is_empty() {
            bail!(
                "line {number} is not of the form `pmc: COUNTER...`; other options need YAML or JSON"
            );
        }
    }
    Ok(jobs)
}

fn parse(text: &str, ending: &str) -> anyhow::Result<Vec<Job>> {
    let jobs = match ending {
        "txt" => of_lines(text)?,
        "json" => of_jobs(serde_json::from_str(text)?),
        "yaml" | "yml" => of_jobs(serde_saphyr::from_str(text)?),
        _ => bail!("its name must end in .txt, .yaml, .yml or .json"),
    };
    if jobs.is_empty() {
        bail!("it has no job, and no line `pmc: COUNTER...`");
    }
    Ok(jobs)
}

pub fn read(path: &Path) -> anyhow::Result<Vec<Job>> {
    let read = || {
        let mut text = String::new();
        let file = File::open(path)?.take(MAX_BYTES as u64 + 1);
        encoding_rs_io::DecodeReaderBytes::new(file).read_to_string(&mut text)?;
        if text.len() > MAX_BYTES {
            bail!("it is larger than {} MiB", MAX_BYTES >> 20);
        }
        let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        parse(text.trim_start_matches('\u{feff}'), &ending)
    };
    read().with_context(|| format!("cannot use the input file {}", path.display()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const FORMS: [(&str, &str); 3] = [
        ("txt", "# two passes\r\n\r\nPMC : A, B  # waves\r\npmc:C\r\n"),
        ("yaml", "jobs:\n  - pmc: [A, B]\n  - pmc:\n      - C\n    output_file: null\n"),
        ("json", "{\"jobs\": [{\"pmc\": [\"A\", \"B\"]},\n\t{\"PMC\": \"C\"}]}"),
    ];

    #[test]
    fn every_form_gives_the_same_jobs() {
        for (ending, text) in FORMS {
            let words =
                parse(text, ending).unwrap().into_iter().map(|job| job.words.join(" ".as_ref()));
            assert_eq!(Vec::from_iter(words), ["--pmc A B", "--pmc C"], "{ending}");
        }
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        for (ending, text, words) in [
            ("txt", "pmc: A\nrange: 0:1\n", ["line 2", "pmc:"]),
            ("yaml", "jobs:\n  - pmc: [A]\n    kernel_trase: true\n", ["line 3", "kernel_trace"]),
            ("json", "{\"jobs\": [\n{\"hip_trase\": true}]}", ["line 2", "hip_trace"]),
        ] {
            let message = parse(text, ending).unwrap_err().to_string();
            assert!(words.iter().all(|word| message.contains(word)), "{message}");
        }
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(96))]

        #[test]
        fn a_damaged_file_gains_no_job(
            (ending, text) in prop::sample::select(&FORMS[..]),
            place in any::<prop::sample::Index>(),
            other in "[\\[\\]{}:,#\" a-z]{0,2}",
        ) {
            let place = place.index(text.len());
            let text = format!("{}{other}{}", &text[..place], &text[place + 1..]);
            prop_assert!(parse(&text, ending).map_or(0, |jobs| jobs.len()) <= 2);
        }
    }
}
