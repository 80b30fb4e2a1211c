//! The counters that the installed ROCm defines, and further definitions in the form that it takes.
//!
//! It aborts the program at a definition in another form, at one of an unknown counter, and at a
//! second one of a name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::{Value, json};

use crate::rocprofv3::Rocprofv3;

const FILES: [&str; 2] = ["counter_defs.yaml", "config.yaml"];
const TOP_KEY: &str = "rocprofiler-sdk";

/// How a table is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Schema {
    /// Before ROCm 7.0: a map by name, to whose text further definitions are appended.
    ByName,
    /// Since then: a list below one key.
    Listed,
}

/// A counter that gable defines.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Definition {
    pub name: String,
    pub arch: &'static str,
    /// The `expression`, or the `block` and the `event`.
    pub fields: Value,
}

impl Schema {
    /// It is short, since it travels in one environment variable.
    pub fn write(self, definitions: &[&Definition]) -> String {
        match self {
            Self::ByName => {
                let entry = |Definition { name, arch, fields }: &&Definition| {
                    format!("\n{}: {}", json!(name), json!({"architectures": {*arch: fields}}))
                };
                definitions.iter().map(entry).collect()
            }
            Self::Listed => {
                let entry = |&Definition { name, arch, fields }: &&Definition| {
                    let mut fields = fields.clone();
                    fields["architectures"] = json!([arch]);
                    json!({"name": name, "description": "", "definitions": [fields]})
                };
                let counters = Vec::from_iter(definitions.iter().map(entry));
                json!({TOP_KEY: {"counters-schema-version": 1, "counters": counters}}).to_string()
            }
        }
    }
}

/// The table of one installation.
#[derive(Debug)]
pub struct CounterTable {
    pub(super) schema: Schema,
    /// By architecture, the name of each counter.
    names: BTreeMap<String, Vec<String>>,
}

impl CounterTable {
    /// That which `rocprofv3` will load. `None` if it is not where releases keep it, or is unreadable.
    pub fn of(rocprofv3: &Rocprofv3) -> Option<Self> {
        let installed = || {
            let tool = rocprofv3.path().canonicalize().ok()?;
            Some(tool.parent()?.parent()?.join("share").join(TOP_KEY))
        };
        let directory =
            env::var_os("ROCPROFILER_METRICS_PATH").map(PathBuf::from).or_else(installed)?;
        FILES.iter().find_map(|name| Self::read(&directory.join(name)))
    }

    fn read(path: &Path) -> Option<Self> {
        Self::parse(&fs::read_to_string(path).ok()?)
    }

    fn parse(text: &str) -> Option<Self> {
        // ROCm's own parser takes a key twice, and its tables have done so.
        let options =
            serde_saphyr::options! { duplicate_keys: serde_saphyr::DuplicateKeyPolicy::FirstWins };
        let table: Value = serde_saphyr::from_str_with_options(text, options).ok()?;
        let mut names = BTreeMap::<_, Vec<_>>::new();
        let mut add = |arch: &str, name: &str| {
            names.entry(arch.to_owned()).or_default().push(name.to_owned())
        };
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let schema = if table.get(TOP_KEY).is_some() { Schema::Listed } else { Schema::ByName };
        for counter in list(&table[TOP_KEY]["counters"]) {
            for arch in
                list(&counter["definitions"]).iter().flat_map(|it| list(&it["architectures"]))
            {
                add(arch.as_str()?, counter["name"].as_str()?);
            }
        }
        for (name, counter) in table.as_object()? {
            let groups = counter["architectures"].as_object().into_iter().flat_map(|it| it.keys());
            groups.flat_map(|group| group.split('/')).for_each(|arch| add(arch, name));
        }
        names.values_mut().for_each(|names| names.sort());
        (!names.is_empty()).then_some(Self { schema, names })
    }

    /// The counters of an architecture, in order.
    pub fn names(&self, arch: &str) -> &[String] {
        self.names.get(arch).map_or(&[], Vec::as_slice)
    }

    /// Whether it defines a counter for an architecture.
    pub fn has(&self, arch: &str, name: &str) -> bool {
        self.names(arch).binary_search_by(|known| known.as_str().cmp(name)).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(gable_testkit::seeded(64))]

        #[test]
        fn what_is_written_is_read_in_both_forms(
            names in prop::collection::btree_set(r"[A-Z]{2}_[a-z]{1,4}(\[[0-9]\])?", 1..5),
            cut in any::<prop::sample::Index>(),
        ) {
            let define = |name: &String| Definition { name: name.clone(), arch: "gfx90a", fields: json!({"event": 3}) };
            let definitions = Vec::from_iter(names.iter().map(define));
            for schema in [Schema::ByName, Schema::Listed] {
                let text = schema.write(&Vec::from_iter(&definitions));
                let table = CounterTable::parse(&text).unwrap();
                prop_assert_eq!(table.schema, schema);
                prop_assert!(table.names("gfx90a").iter().eq(&names) && table.names("gfx942").is_empty());
                let cut = CounterTable::parse(&text[..cut.index(text.len())]);
                prop_assert!(cut.is_none_or(|cut| cut.names("gfx90a").len() <= names.len()));
            }
        }
    }
}
