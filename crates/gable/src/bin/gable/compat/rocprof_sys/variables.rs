//! The `ROCPROFSYS_*` settings. Flags beat the environment, and that beats configuration files.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use super::config_file;
pub(super) use super::config_file::PREFIX;
use super::omnitrace::is_own_name;
use crate::errors::usage_error;
use crate::output;

/// Warns of the settings, which all ranks of a job have, on the first rank alone.
pub(super) fn warn_once(message: &str) {
    if gable::job::rank().unwrap_or(0) == 0 {
        output::warn_that(message);
    }
}

/// The settings that nothing has taken yet, by their names without the prefix. An empty value
/// counts as none.
pub(super) struct Variables(BTreeMap<String, String>);

pub(super) fn parse_switch(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "on" | "true" | "yes" | "y" | "t" | "1" => Some(true),
        "off" | "false" | "no" | "n" | "f" | "0" => Some(false),
        _ => None,
    }
}

pub(super) fn is_off(value: &str) -> bool {
    value == "none" || parse_switch(value) == Some(false)
}

pub(super) fn parse_seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}

impl Variables {
    pub fn load(flags: Vec<(String, String)>) -> anyhow::Result<Self> {
        let mut given = BTreeMap::new();
        // In this order today's prefix comes later, and so wins.
        for (name, value) in BTreeMap::from_iter(std::env::vars_os()) {
            if let Some(setting) = config_file::setting_of(&name.to_string_lossy()) {
                let not_text = |_| usage_error(format!("{} is not UTF-8 text", name.display()));
                given.insert(setting, value.into_string().map_err(not_text)?);
            }
        }
        given.extend(flags);
        let paths: Vec<PathBuf> = match given.remove("CONFIG_FILE") {
            Some(list) => {
                list.split([':', ';']).filter(|path| !path.is_empty()).map(Into::into).collect()
            }
            None => ["cfg", "json"]
                .into_iter()
                .filter_map(|extension| {
                    let name = if is_own_name() { ".omnitrace" } else { ".rocprof-sys" };
                    Some(std::env::home_dir()?.join(name).with_extension(extension))
                })
                .filter(|path| path.exists())
                .collect(),
        };
        let mut all = BTreeMap::new();
        for path in paths {
            all.extend(config_file::read(&path)?);
        }
        all.extend(given);
        all.retain(|_, value| !value.trim().is_empty());
        Ok(Self(all))
    }

    pub fn text(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    /// `expected` completes "it should be".
    pub fn parsed<T>(
        &mut self,
        name: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> anyhow::Result<Option<T>> {
        let refusal = |text| usage_error(format!("{PREFIX}{name} is {text:?}; give {expected}"));
        self.text(name).map(|text| parse(text.trim()).ok_or_else(|| refusal(text))).transpose()
    }

    pub fn switch(&mut self, name: &str) -> anyhow::Result<Option<bool>> {
        self.parsed(name, "ON or OFF", parse_switch)
    }

    pub fn on(&mut self, name: &str, default: bool) -> anyhow::Result<bool> {
        Ok(self.switch(name)?.unwrap_or(default))
    }

    pub fn count<T: FromStr>(&mut self, name: &str) -> anyhow::Result<Option<T>> {
        self.parsed(name, "a whole number", |text| text.parse().ok())
    }

    pub fn seconds(&mut self, name: &str) -> anyhow::Result<Option<Duration>> {
        self.parsed(name, "a number of seconds", parse_seconds)
    }

    /// Its words, in lower case.
    pub fn list(&mut self, name: &str) -> Option<Vec<String>> {
        let text = self.text(name)?.to_lowercase();
        let words = text.split([',', ';', ':']).flat_map(str::split_whitespace);
        Some(words.map(String::from).collect())
    }

    /// Forgets a setting if it asks for what gable does anyway.
    pub fn accept(&mut self, name: &str, is_met: impl FnOnce(&str) -> bool) {
        if self.0.get(name).is_some_and(|value| is_met(&value.trim().to_lowercase())) {
            self.0.remove(name);
        }
    }

    /// Where the output goes, but for its dated part.
    pub fn output_path(&mut self) -> PathBuf {
        let tool = if is_own_name() { "omnitrace" } else { "rocprofsys" };
        self.text("OUTPUT_PATH").unwrap_or(format!("{tool}-%tag%-output")).into()
    }

    pub fn into_all(self) -> BTreeMap<String, String> {
        self.0
    }

    /// Warns of those that are left, and whose names begin so.
    pub fn warn_of_unused(self, beginning: &str) {
        for name in self.0.keys().filter(|name| name.starts_with(beginning)) {
            warn_once(&format!("{PREFIX}{name} is not honoured by gable"));
        }
    }
}
