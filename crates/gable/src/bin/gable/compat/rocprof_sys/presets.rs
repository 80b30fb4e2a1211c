//! Named sets of variables, and the JSON in which users keep their own.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;
use serde_json::{Value, json};

use super::config_file::{self, Entries, PREFIX};
use crate::errors::usage_error;

pub(super) const SENSORS: &str = "USE_AMD_SMI=true USE_PROCESS_SAMPLING=true";
pub(super) const GPU_WORK: &str =
    "hip_runtime_api,kernel_dispatch,marker_api,memory_copy,scratch_memory";

/// Each one's category, name, purpose and variables. `SENSORS` and `GPU_WORK` stand for those.
#[rustfmt::skip]
const PRESETS: [[&str; 4]; 11] = [
    ["general", "balanced", "A trace and a profile, with few samples", "TRACE=true PROFILE=true SENSORS USE_SAMPLING=true SAMPLING_FREQ=50"],
    ["general", "detailed", "A trace and a profile, with samples and all sensors", "TRACE=true PROFILE=true SENSORS USE_SAMPLING=true SAMPLING_CPUS=all"],
    ["general", "profile-only", "A flat profile alone", "TRACE=false PROFILE=true FLAT_PROFILE=true USE_SAMPLING=false"],
    ["gpu", "trace-gpu", "A trace of the GPU's work and sensors", "TRACE=true PROFILE=false SENSORS ROCM_DOMAINS=GPU_WORK SAMPLING_CPUS=none"],
    ["gpu", "trace-hw-counters", "A profile with the GPU's counters, for which gable has `gable profile`", "PROFILE=true ROCM_EVENTS=VALUUtilization,Occupancy SAMPLING_CPUS=none"],
    ["gpu", "workload-trace", "A trace, a profile and a database of a job on GPUs", "TRACE=true PROFILE=true SENSORS ROCM_DOMAINS=GPU_WORK USE_MPIP=true USE_RCCLP=true USE_ROCPD=true USE_SAMPLING=false SAMPLING_FREQ=50 SAMPLING_CPUS=none"],
    ["hpc", "profile-mpi", "A flat profile of MPI's calls", "TRACE=false PROFILE=true FLAT_PROFILE=true USE_MPIP=true USE_ROCPD=false"],
    ["hpc", "trace-hpc", "MPI, OpenMP, Kokkos and the GPU, with the processor's events", "TRACE=true PROFILE=true SENSORS ROCM_DOMAINS=GPU_WORK USE_MPIP=true USE_OMPT=true USE_KOKKOSP=true USE_RCCLP=true PAPI_EVENTS=PAPI_TOT_INS,PAPI_TOT_CYC,PAPI_L3_TCM USE_SAMPLING=false SAMPLING_FREQ=100 SAMPLING_CPUS=none"],
    ["hpc", "trace-openmp", "A trace of OpenMP and what it offloads", "TRACE=true PROFILE=false USE_OMPT=true ROCM_DOMAINS=hip_runtime_api,kernel_dispatch,marker_api,memory_copy"],
    ["tracing", "runtime-trace", "The GPU's work and the calls of its runtime", "TRACE=true PROFILE=true ROCM_DOMAINS=GPU_WORK,rccl_api"],
    ["tracing", "sys-trace", "The same with the layers below the runtime", "TRACE=true PROFILE=true ROCM_DOMAINS=GPU_WORK,rccl_api,hip_compiler_api,hsa_api"],
];

/// Where each variable is in a file. Others are under `settings`, by their own names.
const PLACES: [(&str, &str); 38] = [
    ("tracing", "TRACE"),
    ("tracing/buffer_size_kb", "PERFETTO_BUFFER_SIZE_KB"),
    ("tracing/fill_policy", "PERFETTO_FILL_POLICY"),
    ("tracing/backend", "PERFETTO_BACKEND"),
    ("tracing/region", "SELECTED_REGIONS"),
    ("profiling", "PROFILE"),
    ("profiling/flat_profile", "FLAT_PROFILE"),
    ("sampling", "USE_SAMPLING"),
    ("sampling/frequency_hz", "SAMPLING_FREQ"),
    ("sampling/delay_sec", "SAMPLING_DELAY"),
    ("sampling/duration_sec", "SAMPLING_DURATION"),
    ("sampling/cpus", "SAMPLING_CPUS"),
    ("sampling/gpus", "SAMPLING_GPUS"),
    ("sampling/overflow_event", "SAMPLING_OVERFLOW_EVENT"),
    ("domains/gpu", "USE_AMD_SMI"),
    ("domains/gpu/metrics", "AMD_SMI_METRICS"),
    ("domains/gpu/process_sampling_freq", "PROCESS_SAMPLING_FREQ"),
    ("domains/rocm", "USE_ROCM"),
    ("domains/rocm/api_domains", "ROCM_DOMAINS"),
    ("domains/cpu", "USE_PROCESS_SAMPLING"),
    ("domains/cpu/cpu_freq_enabled", "CPU_FREQ_ENABLED"),
    ("domains/parallel/runtimes/mpi", "USE_MPIP"),
    ("domains/parallel/runtimes/openmp", "USE_OMPT"),
    ("domains/parallel/runtimes/kokkos", "USE_KOKKOSP"),
    ("domains/parallel/runtimes/rccl", "USE_RCCLP"),
    ("output/path", "OUTPUT_PATH"),
    ("output/time_output", "TIME_OUTPUT"),
    ("output/file_output", "FILE_OUTPUT"),
    ("output/rocpd_output", "USE_ROCPD"),
    ("output/use_pid", "USE_PID"),
    ("hardware_counters/rocm_events", "ROCM_EVENTS"),
    ("hardware_counters/papi_events", "PAPI_EVENTS"),
    ("advanced/verbose", "VERBOSE"),
    ("advanced/max_depth", "MAX_DEPTH"),
    ("advanced/trace_delay_sec", "TRACE_DELAY"),
    ("advanced/trace_duration_sec", "TRACE_DURATION"),
    ("advanced/collapse_threads", "COLLAPSE_THREADS"),
    ("advanced/timemory_components", "TIMEMORY_COMPONENTS"),
];
/// These hold a switch for each word of their variable.
const SETS: [&str; 2] = ["AMD_SMI_METRICS", "ROCM_DOMAINS"];

/// Words such as `TRACE=true`.
pub(super) fn entries(words: &str) -> Entries {
    let words = words.replace("SENSORS", SENSORS).replace("GPU_WORK", GPU_WORK);
    let pairs = words.split(' ').filter_map(|word| word.split_once('='));
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}

fn built_in(name: &str) -> anyhow::Result<[&'static str; 4]> {
    PRESETS.into_iter().find(|preset| preset[1] == name).ok_or_else(|| {
        let names = PRESETS.map(|preset| preset[1]).join(", ");
        usage_error(format!("there is no preset {name:?}; there are {names}"))
    })
}

/// The variables of a built-in preset, a file, or one of `PRESET_DIR`.
pub(super) fn read(name: &str) -> anyhow::Result<Entries> {
    let is_path = name.contains('/') || name.ends_with(".json");
    let directory = std::env::var_os(format!("{PREFIX}PRESET_DIR"));
    let kept = directory.map(|directory| Path::new(&directory).join(format!("{name}.json")));
    let path = match (built_in(name), kept.filter(|path| path.exists())) {
        _ if is_path => name.into(),
        (Err(_), Some(path)) => path,
        (found, _) => return Ok(entries(found?[3])),
    };
    let parse = || anyhow::Ok(parse(&serde_json::from_str(&config_file::text_of(&path)?)?));
    parse().with_context(|| format!("cannot use the preset {}", path.display()))
}

fn parse(json: &Value) -> Entries {
    let mut entries = Vec::new();
    collect("", json, &mut entries);
    entries
}

fn is_on(node: &Value) -> bool {
    node.get("enabled").unwrap_or(node) == true
}

/// A value in an unknown place keeps the place as its name, and so is warned of like any variable.
fn collect(place: &str, node: &Value, entries: &mut Entries) {
    let known = PLACES.iter().find(|known| known.0 == place).map(|known| known.1);
    let plain = |node: &Value| node.as_str().map_or_else(|| node.to_string(), String::from);
    let value = match node {
        Value::Null => return,
        _ if place == "metadata" || place.ends_with("/description") => return,
        Value::Object(members) if known.is_some_and(|name| SETS.contains(&name)) => {
            let chosen = members.iter().filter(|(_, member)| is_on(member));
            Vec::from_iter(chosen.map(|(word, _)| &**word)).join(",")
        }
        Value::Object(members) => {
            for (key, member) in members {
                let inner = match &**key {
                    "enabled" | "value" => place.to_owned(),
                    _ => format!("{place}/{key}").trim_start_matches('/').to_owned(),
                };
                collect(&inner, member, entries);
            }
            return;
        }
        // What gable lacks is off, and a section that only groups others needs no switch.
        Value::Bool(false) if known.is_none() && !place.starts_with("settings/") => return,
        _ if ["hardware_counters", "domains/parallel"].contains(&place) => return,
        Value::Array(items) => Vec::from_iter(items.iter().map(plain)).join(","),
        other => plain(other),
    };
    let own = place.strip_prefix("settings/").and_then(|name| name.strip_prefix(PREFIX));
    entries.push((known.or(own).unwrap_or(place).to_owned(), value));
}

/// A file that [`read`] takes for these variables.
pub(super) fn export(variables: &BTreeMap<String, String>) -> String {
    let mut json = json!({"metadata": {"name": "exported"}});
    for (name, value) in variables {
        let own = format!("settings/{PREFIX}{name}");
        let place = PLACES.iter().find(|known| known.1 == name).map_or(&*own, |known| known.0);
        let node = place.split('/').fold(&mut json, |node, key| &mut node[key]);
        match &*value.to_lowercase() {
            words if SETS.contains(&&**name) => {
                words.split([',', ' ']).for_each(|word| node[word] = json!({"enabled": true}));
            }
            "on" | "true" => node["enabled"] = true.into(),
            "off" | "false" => node["enabled"] = false.into(),
            _ => node["value"] = value.as_str().into(),
        }
    }
    format!("{json:#}\n")
}

pub(super) fn list() -> String {
    let mut text = "Available Presets:\n".to_owned();
    for presets in PRESETS.chunk_by(|one, other| one[0] == other[0]) {
        text += &format!("\n{}:\n", presets[0][0]);
        text.extend(presets.iter().map(|[_, name, purpose, _]| format!("  {name} - {purpose}\n")));
    }
    text
}

pub(super) fn explain(name: &str) -> anyhow::Result<String> {
    let [category, _, purpose, words] = built_in(name)?;
    let variables = BTreeMap::from_iter(entries(words)).into_iter();
    let lines =
        String::from_iter(variables.map(|(key, value)| format!("  {PREFIX}{key} = {value}\n")));
    Ok(format!(
        "Preset: {name}\nDescription: {purpose}\nCategory: {category}\nEnvironment Variables:\n{lines}"
    ))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_file_gives_its_variables_and_names_what_is_unknown() {
        let json = json!({
            "metadata": {"name": "mine"},
            "sampling": {"enabled": true, "frequency_hz": {"value": 7}, "cpus": [0, 2], "ainics": "all"},
            "domains": {"gpu": {"metrics": {"busy": {"enabled": true}, "temp": {"enabled": false}}}},
            "causal": {"enabled": false},
        });
        let expected = "AMD_SMI_METRICS=busy SAMPLING_CPUS=0,2 SAMPLING_FREQ=7 USE_SAMPLING=true sampling/ainics=all";
        assert_eq!(Vec::from_iter(BTreeMap::from_iter(parse(&json))), entries(expected));
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(128))]

        #[test]
        fn what_is_exported_is_read_back(
            chosen in prop::collection::vec((0..PLACES.len() + 1, "true|false|[a-c0-9]{1,3}"), 0..12),
        ) {
            let name = |index: usize| PLACES.get(index).map_or("MAX_WIDTH", |place| place.1).to_owned();
            let variables = BTreeMap::from_iter(chosen.into_iter().map(|(index, value)| (name(index), value)));
            let read = parse(&export(&variables).parse().unwrap());
            prop_assert_eq!(BTreeMap::from_iter(read), variables);
        }
    }
}
