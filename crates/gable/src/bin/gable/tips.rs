//! Common mistakes on a command line: a path after a list, a missing `--`, or the flag
//! of another verb. Each is put right, or gets the advice that the parser cannot give.

use std::ffi::OsString;
use std::path::Path;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Error, Parser};
use gable::{Colon, Ranges};

use crate::compat;

const LAUNCHERS: &[&str] = &["profile", "trace", "sample", "instrument"];
const TRACERS: &[&str] = &["trace", "sample", "instrument"];

/// For these verbs and these unknown flags or values, what to do instead.
const ELSEWHERE: &[(&[&str], &[&str], &str)] = &[
    (
        &["profile"],
        &["-o", "--output"],
        "--output-directory DIR, or -p DIR, names the recording's directory",
    ),
    (TRACERS, &["-p", "--path"], "--output-directory DIR, or -d DIR, names the trace's directory"),
    (
        TRACERS,
        &["--dispatch"],
        "here -d is --output-directory; `gable profile --dispatch` chooses launches",
    ),
    (
        &["report", "query", "convert"],
        &["--dispatch"],
        "--start and --end choose a stretch of time",
    ),
    (
        &["report", "query"],
        &["-d", "--output-directory"],
        "name the recording with no flag; results go to standard output",
    ),
    (
        &["analyze", "compare"],
        &["--output-directory"],
        "-o FILE and --save-dfs DIR say where results go",
    ),
    (&["instrument"], &["--loop-traps"], "leave it out: loops never need a trap"),
    (TRACERS, &["--pid"], "gable cannot attach, so start the program under it"),
    (TRACERS, &["--pmc"], "counters come from `gable profile`"),
    (&["instrument"], &["--html"], "`gable report DIR --html FILE` writes the page afterwards"),
    (TRACERS, &["folded", "pprof", "firefox", "parquet"], "`gable convert` writes that afterwards"),
    (&["analyze", "report", "convert"], &["html"], "`--html FILE` of analyze or report writes it"),
    (&["report"], &["csv"], "`gable convert -f csv --stats` and `gable query -f csv` write CSV"),
    (&["report", "query"], &["-o", "--output"], "results go to standard output: use `> FILE`"),
];

/// Parses the whole command line of a native verb.
pub fn parse<Cli: Parser>(mut words: Vec<OsString>) -> Result<Cli, Error> {
    let verb = words.get(1).and_then(|verb| verb.to_str()).unwrap_or_default().to_owned();
    note_range_as_directory(&verb, &words);
    Cli::try_parse_from(&words)
        .or_else(|error| {
            let is_moved = verb == "convert" && move_paths_forward(&mut words, &error).is_some();
            if is_moved { Cli::try_parse_from(&words) } else { Err(error) }
        })
        .map_err(|error| with_advice(error, &verb, &words))
}

/// The word that the parser stopped at.
fn culprit(error: &Error) -> Option<String> {
    let kind = match error.kind() {
        ErrorKind::UnknownArgument => ContextKind::InvalidArg,
        ErrorKind::InvalidValue | ErrorKind::ValueValidation => ContextKind::InvalidValue,
        _ => return None,
    };
    error.get(kind).map(ToString::to_string)
}

fn is_flag(word: &OsString) -> bool {
    word.as_encoded_bytes().starts_with(b"-")
}

/// In `convert -f csv PATH…`, the list of formats takes the paths too.
fn move_paths_forward(words: &mut [OsString], error: &Error) -> Option<()> {
    let is_format = error.get(ContextKind::InvalidArg)?.to_string().starts_with("--format");
    let path = culprit(error).filter(|word| is_format && Path::new(word).exists())?;
    let first = 2 + words[2..].iter().rposition(|word| *word == *path)?;
    let count = words[first..].iter().take_while(|word| !is_flag(word)).count();
    // The word right after the flag is meant as a format, whatever files there are.
    (!is_flag(&words[first - 1])).then(|| words[2..first + count].rotate_right(count))
}

fn with_advice(mut error: Error, verb: &str, words: &[OsString]) -> Error {
    let culprit = culprit(&error);
    let elsewhere = ELSEWHERE.iter().find(|(verbs, wrong, _)| {
        verbs.contains(&verb) && culprit.as_deref().is_some_and(|word| wrong.contains(&word))
    });
    let lacks_program = LAUNCHERS.contains(&verb)
        && !words.iter().any(|word| word == "--")
        && match error.kind() {
            ErrorKind::UnknownArgument => culprit.as_ref().is_some_and(|it| !it.starts_with('-')),
            ErrorKind::MissingRequiredArgument => error.to_string().contains("\n  <PROGRAM>"),
            _ => culprit.as_ref().is_some_and(|word| word.starts_with("./")),
        };
    let known = elsewhere.map(|(.., advice)| (*advice).to_owned());
    let advice = match known.or_else(|| particular_advice(&error, verb, culprit.as_deref()?, words))
    {
        Some(advice) => advice,
        None if lacks_program => {
            let program = culprit.as_deref().unwrap_or("./app");
            format!("put `--` between gable's flags and the program: gable {verb} -- {program}")
        }
        None => {
            // The parser's own tip, to write `-- -x`, would make the flag a program or a path.
            if error.kind() == ErrorKind::UnknownArgument {
                error.remove(ContextKind::Suggested);
            }
            return error;
        }
    };
    error.remove(ContextKind::SuggestedArg);
    error.remove(ContextKind::SuggestedValue);
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![advice.into()]));
    error
}

fn particular_advice(
    error: &Error,
    verb: &str,
    culprit: &str,
    words: &[OsString],
) -> Option<String> {
    if error.kind() == ErrorKind::UnknownArgument {
        let is_label =
            words.windows(2).any(|pair| pair[0] == "--kernel-summaries" && pair[1] == culprit);
        let no_label = (is_label && words.contains(&"--".into()))
            .then(|| "--kernel-summaries takes no word".into());
        return compat::refusal(verb, culprit).or(no_label);
    }
    let is_dispatch = error.get(ContextKind::InvalidArg)?.to_string().starts_with("--dispatch");
    let is_path = culprit.contains(|c: char| c.is_alphabetic() || c == '/' || c == '.');
    (is_dispatch && is_path).then(|| {
        "here -d is --dispatch, which chooses launches. The recording goes before it with no flag, and \
         -o FILE or --save-dfs DIR says where results go"
            .into()
    })
}

/// `trace -d 2:5` would make a directory of that name, which is allowed but seldom meant.
fn note_range_as_directory(verb: &str, words: &[OsString]) {
    if !TRACERS.contains(&verb) && verb != "convert" {
        return;
    }
    let own = words.split(|word| word == "--").next().unwrap_or_default();
    let values = own.windows(2).filter(|pair| pair[0] == "-d").filter_map(|pair| pair[1].to_str());
    for value in
        values.filter(|value| value.contains([':', '>', ',']) && !Path::new(value).exists())
    {
        if Ranges::parse(value, Colon::ExcludesEnd).is_some() {
            eprintln!(
                "note: here -d is --output-directory, so {value} is a directory; --dispatch of profile and analyze chooses launches"
            );
        }
    }
}
