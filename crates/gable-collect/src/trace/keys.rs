//! The keys that output names may hold: `%pid%`, `{rank}`, `%env{X}%` and the rest.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use gable_model::timeline::Identity;

use crate::session::hostname;
use gable_wire::job;
use jiff::ZonedDateTime;
use regex::bytes::{Captures, Regex};
use rustix::process::{getpgrp, getsid};

const NAMES: &str = r"hostname|pid|ppid|pgid|psid|psize|cwd|job|rank|size|nid|tag|arg[vst]|arg\d+|launch_date|launch_time";

static KEY: LazyLock<Regex> = LazyLock::new(|| {
    let variables = r"%(?:env|ENV)\{(\w+)\}%|(?:\$(?:env|ENV)|%q)\{(\w+)\}";
    let pattern = format!(r"(?-u){variables}|%({NAMES})%|\{{({NAMES})\}}|%([hpjrs])");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// What the keys stand for in one launch.
pub struct Keys {
    command: Vec<String>,
    launch: ZonedDateTime,
}

impl Keys {
    /// For a launch, now, of a program with its arguments.
    pub fn new(command: &[OsString]) -> Self {
        let command = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        Self { command, launch: ZonedDateTime::now() }
    }

    /// Replaces the keys in `template`, once. Other text stays as it is.
    pub fn expand(&self, template: &Path, process: &Identity) -> PathBuf {
        let expanded = KEY.replace_all(template.as_os_str().as_bytes(), |found: &Captures<'_>| {
            let group = (1..found.len()).find(|&group| found.get(group).is_some()).unwrap_or(0);
            let name = String::from_utf8_lossy(&found[group]);
            match (group, &*name) {
                (1 | 2, variable) => env::var_os(variable).unwrap_or_default().into_vec(),
                (_, "cwd") => {
                    env::current_dir().unwrap_or_else(|_| ".".into()).into_os_string().into_vec()
                }
                (_, key) => self.value(key, process).into_bytes(),
            }
        });
        OsString::from_vec(expanded.into_owned()).into()
    }

    /// The first directories of `template`, as far as they are the same for both processes.
    pub fn shared_part(&self, template: &Path, processes: [&Identity; 2]) -> PathBuf {
        let [one, other] = processes.map(|process| self.expand(template, process));
        let shared = one.iter().zip(&other).take_while(|(a, b)| a == b);
        let shared: PathBuf = shared.map(|(name, _)| name).collect();
        if shared.as_os_str().is_empty() { ".".into() } else { shared }
    }

    fn value(&self, key: &str, process: &Identity) -> String {
        let rank = process.rank.or_else(job::rank);
        let parent = process.parent_pid.unwrap_or_else(std::process::id);
        let (program, arguments) = self.command.split_at(self.command.len().min(1));
        let tag = program.iter().filter_map(|path| path.rsplit('/').next());
        let arguments = arguments.iter().map(String::as_str);
        match key {
            "hostname" | "h" => hostname(),
            "pid" | "p" => process.pid.to_string(),
            "ppid" => parent.to_string(),
            "pgid" => getpgrp().as_raw_pid().to_string(),
            "psid" => getsid(None).map_or(0, |session| session.as_raw_pid()).to_string(),
            "psize" => launcher_siblings().to_string(),
            "job" | "j" => env::var("SLURM_JOB_ID").unwrap_or_else(|_| "0".into()),
            "rank" | "r" => rank.unwrap_or(0).to_string(),
            "size" | "s" => job::size().unwrap_or(1).to_string(),
            "nid" => rank.unwrap_or(process.pid).to_string(),
            "tag" => one_name(tag),
            "argv" => one_name(self.command.iter().map(String::as_str)),
            "args" => one_name(arguments),
            "argt" => one_name(tag.chain(arguments)),
            "launch_date" => self.launch_time("ROCPROF_DATE_FORMAT", "%F"),
            "launch_time" => self.launch_time("ROCPROF_TIME_FORMAT", "%F_%H.%M"),
            argument => {
                let index = argument.trim_start_matches("arg").parse().unwrap_or(usize::MAX);
                one_name(self.command.get(index).map(String::as_str))
            }
        }
    }

    fn launch_time(&self, variable: &str, default: &str) -> String {
        self.launch.strftime(&env::var(variable).unwrap_or_else(|_| default.into())).to_string()
    }
}

/// Words as a single file name, which cannot lead out of its directory.
fn one_name<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let name = words.into_iter().collect::<Vec<_>>().join("_").replace('/', "_");
    if name == ".." { "__".into() } else { name }
}

/// How many processes the launcher's parent has started, as `mpirun` starts one for each rank.
fn launcher_siblings() -> usize {
    let parent = std::os::unix::process::parent_id();
    let children = std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"));
    children.map_or(1, |list| list.split_whitespace().count().max(1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn expand(template: &str) -> String {
        let keys = Keys::new(&["/bin/app", "in/%pid%", ".."].map(OsString::from));
        let process =
            Identity { pid: 42, parent_pid: Some(41), rank: Some(3), ..Identity::default() };
        keys.expand(template.as_ref(), &process).into_os_string().into_string().unwrap()
    }

    #[test]
    fn every_spelling_of_a_key_is_replaced_once() {
        for (template, name) in [
            ("%pid%/{pid}-%p_%ppid%", "42/42-42_41"),
            ("r%rank%-%r-{nid}", "r3-3-3"),
            ("%tag% %arg1% %arg2% [%arg9%]", "app in_%pid% __ []"),
            ("%argv% %args% %argt%", "_bin_app_in_%pid%_.. in_%pid%_.. app_in_%pid%_.."),
            ("%env{CARGO_PKG_NAME}% $ENV{CARGO_PKG_NAME}", "gable-collect gable-collect"),
            ("%q{CARGO_PKG_NAME}%q{GABLE_UNSET}", "gable-collect"),
            ("100% {other} %unknown%", "100% {other} %unknown%"),
        ] {
            assert_eq!(expand(template), name);
        }
        assert_eq!(expand("%launch_time%").len(), "2026-01-01_00.00".len());
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(128))]

        #[test]
        fn text_around_a_key_is_kept(before in "[^%{$]{0,8}", after in "[^%{$]{0,8}") {
            prop_assert_eq!(expand(&format!("{before}%pid%{after}")), format!("{before}42{after}"));
        }
    }
}
