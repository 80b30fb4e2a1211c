//! The facts about the machine that `sysinfo.csv` gives beside those of the GPU.

use std::path::Path;
use std::{fs, io};

use gable_formats::manifest::Manifest;
use gable_formats::whole_file;
use gable_model::CsvRow;

use crate::session::hostname;

/// Writes `sysinfo.csv` for a run on a GPU with these fields.
pub(super) fn write(
    directory: &Path,
    manifest: &Manifest,
    gpu: &[(String, String)],
) -> io::Result<()> {
    let text = |name: &str, value: String| (name.to_owned(), value);
    let name = directory.file_name().unwrap_or_default().to_string_lossy().into();
    let run = [text("workload_name", name), text("command", manifest.command.join(" "))];
    let gpu = gpu.iter().filter(|field| !manifest.details.contains(field));
    // rocprof-compute reads no file that lacks its major version.
    let version = [text("version", "3".into())];
    let fields = run.iter().chain(&manifest.details).chain(gpu).chain(&version);
    let mut table = Vec::new();
    let mut row = CsvRow::default();
    fields.clone().fold(&mut row, |row, (name, _)| row.field(name)).emit(|it| table.extend(it));
    fields.fold(&mut row, |row, (_, value)| row.field(value)).emit(|it| table.extend(it));
    whole_file::write(&directory.join("sysinfo.csv"), &table)
}

/// Names and values. `rocprofv3` is the tool's file, which tells the ROCm that is in use.
pub(super) fn host(rocprofv3: &Path) -> Vec<(String, String)> {
    let rocm =
        rocprofv3.canonicalize().ok().and_then(|tool| Some(tool.parent()?.parent()?.to_owned()));
    let fields = [
        ("timestamp", Some(jiff::ZonedDateTime::now().strftime("%F %T %z").to_string())),
        ("hostname", Some(hostname())),
        ("cpu_model", entry("/proc/cpuinfo", "model name")),
        ("linux_distro", entry("/etc/os-release", "PRETTY_NAME")),
        ("linux_kernel_version", entry("/proc/sys/kernel/osrelease", "")),
        ("amd_gpu_kernel_version", entry("/sys/module/amdgpu/version", "")),
        ("rocm_version", rocm.and_then(|root| entry(root.join(".info/version"), ""))),
    ];
    fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

/// What follows `key` on the first line of a file that begins with it.
fn entry(file: impl AsRef<Path>, key: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(key))?;
    Some(value.trim_matches([' ', '\t', ':', '=', '"']).to_owned())
}
