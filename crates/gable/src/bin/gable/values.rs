//! The values that flags of several verbs take.

use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, ValueEnum};
use gable::profile::JoinType;
use gable::{Colon, Ranges};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum TimeUnit {
    Hour,
    Min,
    #[value(alias = "s")]
    Sec,
    #[value(alias = "ms")]
    Msec,
    #[value(alias = "us")]
    Usec,
    #[value(alias = "ns")]
    Nsec,
}

impl TimeUnit {
    pub fn duration(self) -> Duration {
        match self {
            Self::Hour => Duration::from_hours(1),
            Self::Min => Duration::from_mins(1),
            Self::Sec => Duration::from_secs(1),
            Self::Msec => Duration::from_millis(1),
            Self::Usec => Duration::from_micros(1),
            Self::Nsec => Duration::from_nanos(1),
        }
    }
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Join {
    /// The kernel's name and grid size
    #[default]
    Grid,
    /// The kernel's name
    Kernel,
}

impl From<Join> for JoinType {
    fn from(join: Join) -> Self {
        match join {
            Join::Grid => Self::Grid,
            Join::Kernel => Self::Kernel,
        }
    }
}

/// A time above zero. A bare number is in seconds.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim().to_lowercase();
    let unit = if text.ends_with(|last: char| last.is_ascii_digit()) { "s" } else { "" };
    let duration = format!("{text}{unit}").parse::<jiff::SignedDuration>().ok();
    let duration = duration.filter(jiff::SignedDuration::is_positive);
    duration.map(jiff::SignedDuration::unsigned_abs).ok_or("give a time such as 10s, 500ms or 2m")
}

pub fn parse_ranges(text: &str) -> Result<Ranges, String> {
    let ranges = Ranges::parse(text, Colon::IncludesEnd);
    ranges.ok_or_else(|| "write numbers and rising ranges, such as 1,5-8".to_owned())
}

pub fn dispatch_range(text: &str) -> Result<Ranges, String> {
    let range = Ranges::parse(text, Colon::ExcludesEnd);
    range.ok_or_else(|| "expected an id such as 3, a range such as 2:5, or '> 3'".to_owned())
}

/// Also as rocprofv3 takes it, in brackets.
pub fn iteration_range(text: &str) -> Result<Ranges, String> {
    let ranges = Ranges::parse(text, Colon::IncludesEnd).filter(|ranges| !ranges.contains(0));
    ranges
        .ok_or_else(|| "expected a launch such as 3 or a range such as 2-5, counting from 1".into())
}

/// Lets a switch take a value, as rocprofv3's do: `--hsa-trace=no`.
pub fn allow_boolean(flag: Arg) -> Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    let flag = flag.action(ArgAction::Set).value_parser(BoolishValueParser::new()).num_args(0..=1);
    let flag = flag.value_name("BOOL").default_value("false").default_missing_value("true");
    flag.hide_default_value(true).hide_possible_values(true)
}

/// Puts long flags in place of short ones that the parser cannot read.
pub fn spell_out(words: &mut [std::ffi::OsString], spellings: &[(&str, &str)]) {
    for word in words.iter_mut().take_while(|word| *word != "--") {
        if let Some((_, long)) = spellings.iter().find(|(short, _)| word == short) {
            *word = long.into();
        }
    }
}
