//! rocprofiler-systems's configuration files, in their text and JSON forms.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, anyhow, bail};
use regex::{Captures, Regex};
use serde_json::Value;

use super::omnitrace::{OLD_PREFIX, renamed};

/// What the name of each setting begins with.
pub(super) const PREFIX: &str = "ROCPROFSYS_";

/// Of a file, and of its values together once their variables are replaced.
const MAX_BYTES: usize = 4 << 20;

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\$(env:)?([A-Za-z_]\w*)").expect("the pattern is valid"));

/// Names without their prefix, and values, in the order of the file.
pub(super) type Entries = Vec<(String, String)>;

pub(super) fn text_of(path: &Path) -> anyhow::Result<String> {
    let mut text = String::new();
    let file = File::open(path)?.take(MAX_BYTES as u64 + 1);
    encoding_rs_io::DecodeReaderBytes::new(file).read_to_string(&mut text)?;
    if text.len() > MAX_BYTES {
        bail!("it is larger than {} MiB", MAX_BYTES >> 20);
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub(super) fn read(path: &Path) -> anyhow::Result<Entries> {
    let entries = text_of(path).and_then(|text| parse(&text));
    entries.with_context(|| format!("cannot use the configuration file {}", path.display()))
}

fn parse(text: &str) -> anyhow::Result<Entries> {
    match text.trim_start().chars().next() {
        Some('{') => {
            let mut entries = Vec::new();
            collect(&serde_json::from_str(text)?, &mut entries);
            Ok(entries)
        }
        Some('<') => bail!("XML is not read; write lines such as `{PREFIX}PROFILE = ON`"),
        _ => parse_lines(text),
    }
}

/// The setting that a variable holds, under either prefix.
pub(super) fn setting_of(variable: &str) -> Option<String> {
    let older = || variable.strip_prefix(OLD_PREFIX).map(renamed);
    variable.strip_prefix(PREFIX).or_else(older).map(String::from)
}

fn setting_name(key: &str) -> Option<String> {
    setting_of(&key.to_ascii_uppercase())
}

/// Settings may be at any depth, and are a value or an object that has one.
fn collect(node: &Value, entries: &mut Entries) {
    for (key, member) in node.as_object().into_iter().flatten() {
        match (setting_name(key), member.get("value").unwrap_or(member)) {
            (None, _) => collect(member, entries),
            (Some(name), Value::String(text)) => entries.push((name, text.clone())),
            (Some(_), Value::Null) => {}
            (Some(name), other) => entries.push((name, other.to_string())),
        }
    }
}

fn parse_lines(text: &str) -> anyhow::Result<Entries> {
    let mut entries = Vec::new();
    let mut defined = HashMap::<String, String>::new();
    let mut size = 0;
    for (line, number) in text.replace("\r\n", "\n").split(['\n', '\r']).map(str::trim).zip(1..) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let unreadable = || anyhow!("line {number} is not of the form `{PREFIX}NAME = VALUE`");
        let line = line.strip_prefix("export ").unwrap_or(line);
        let (key, value) = line.split_once('=').ok_or_else(unreadable)?;
        let key = key.trim();
        let mut unknown = None;
        let value = REFERENCE.replace_all(unquoted(value), |found: &Captures<'_>| {
            let name = &found[2];
            let text = match (found.get(1), defined.get(name)) {
                (None, Some(text)) => text.clone(),
                (Some(_), _) => std::env::var(name).unwrap_or_default(),
                (None, None) => std::env::var(name).unwrap_or_else(|_| {
                    unknown = Some(name.to_owned());
                    String::new()
                }),
            };
            size += text.len();
            if size > MAX_BYTES { String::new() } else { text }
        });
        if let Some(name) = unknown {
            bail!("line {number} uses ${name}, which no line above it defines");
        } else if size > MAX_BYTES {
            bail!("by line {number}, its variables stand for more than {} MiB", MAX_BYTES >> 20);
        }
        if !key.starts_with('$') {
            entries.push((setting_name(key).ok_or_else(unreadable)?, value.to_string()));
        }
        defined.insert(key.trim_start_matches('$').to_owned(), value.into_owned());
    }
    Ok(entries)
}

/// A value without its quotes, and without the comment after it.
fn unquoted(value: &str) -> &str {
    let quoted = |quote| Some(value.trim().strip_prefix(quote)?.split_once(quote)?.0);
    let mut comments = value.match_indices('#').map(|(at, _)| &value[..at]);
    let bare = || comments.find(|before| before.ends_with([' ', '\t'])).unwrap_or(value).trim();
    quoted('"').or_else(|| quoted('\'')).unwrap_or_else(bare)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_form_gives_the_same_settings() {
        for text in [
            "ROCPROFSYS_PROFILE = true\nROCPROFSYS_OUTPUT_PATH = out/gable",
            "# Mine\r\n\r\nexport rocprofsys_profile=true # yes\r\nROCPROFSYS_OUTPUT_PATH='out/gable'",
            "# Mine\rROCPROFSYS_PROFILE\u{a0}= true\rROCPROFSYS_OUTPUT_PATH = out/gable\r",
            "$ON = true\nROCPROFSYS_PROFILE = $ON\nROCPROFSYS_OUTPUT_PATH = out/$env:CARGO_PKG_NAME",
            r#"{"rocprofiler-systems": {"settings": {"ROCPROFSYS_PROFILE": {"value": true},
                "ROCPROFSYS_OUTPUT_PATH": "out/gable", "ROCPROFSYS_MAX_DEPTH": null}}}"#,
        ] {
            let expected = [("PROFILE", "true"), ("OUTPUT_PATH", "out/gable")];
            assert_eq!(parse(text).unwrap(), expected.map(|(a, b)| (a.into(), b.into())), "{text}");
        }
    }

    #[test]
    fn faults_are_named_with_their_line() {
        let doubling = "$A = xx\n".to_owned() + &"$A = $A$A\n".repeat(60);
        for (text, message) in [
            ("\nPROFILE = ON", "line 2 is not"),
            ("ROCPROFSYS_PROFILE ON", "line 1 is not"),
            ("ROCPROFSYS_PROFILE = $GABLE_UNSET", "line 1 uses $GABLE_UNSET"),
            (&doubling, "more than 4 MiB"),
        ] {
            assert!(parse(text).unwrap_err().to_string().contains(message), "{message}");
        }
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(256))]

        #[test]
        fn accepted_lines_are_never_dropped(values in prop::collection::vec("[a$é#=\"' :]{0,12}", 0..4)) {
            let text: String = values.iter().map(|value| format!("ROCPROFSYS_A ={value}\n")).collect();
            if let Ok(entries) = parse(&text) {
                prop_assert_eq!(entries.len(), values.len());
            }
        }
    }
}
