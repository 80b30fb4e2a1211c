//! The frequencies of CPUs and the sensors of AMD GPUs, as the kernel shows them in files.

use std::fs;
use std::path::{Path, PathBuf};

use super::proc;

/// A link for each AMD GPU, named by its PCI address.
const AMD_GPUS: &str = "/sys/bus/pci/drivers/amdgpu";

/// What can be read of an AMD GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum GpuSensor {
    Busy,
    Temperature,
    Power,
    Memory,
}

impl GpuSensor {
    /// Its name, its unit, how many of its file's units that is, and the files that may have it.
    fn description(self) -> (&'static str, &'static str, f64, &'static [&'static str]) {
        match self {
            Self::Busy => ("busy", "%", 1.0, &["gpu_busy_percent"]),
            // At the junction, or else at the edge.
            Self::Temperature => ("temperature", "°C", 1e3, &["temp2_input", "temp1_input"]),
            Self::Power => ("power", "W", 1e6, &["power1_average", "power1_input"]),
            Self::Memory => ("memory", "bytes", 1.0, &["mem_info_vram_used"]),
        }
    }
}

/// What one sensor shows.
#[derive(Debug, PartialEq)]
pub struct Reading {
    pub name: String,
    pub unit: &'static str,
    pub value: f64,
}

#[derive(Clone, Debug, PartialEq)]
struct File {
    name: String,
    unit: &'static str,
    per_unit: f64,
    path: PathBuf,
}

/// The sensors to read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sensors {
    files: Vec<File>,
    /// CPUs without a frequency driver, as in a virtual machine. `/proc/cpuinfo` has theirs.
    plain_cpus: Vec<usize>,
}

impl Sensors {
    /// Adds the frequency of each chosen CPU, and tells whether any has one.
    pub fn add_cpus(&mut self, is_chosen: impl Fn(u64) -> bool) -> bool {
        let before = self.files.len();
        let listed = listed_frequencies();
        let cpus = proc::online_processors().unwrap_or_default().into_iter();
        for cpu in cpus.filter(|&cpu| is_chosen(cpu as u64)) {
            let path = format!("/sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_cur_freq");
            if number_in(path.as_ref()).is_some() {
                let name = frequency_name(cpu);
                let path = path.into();
                self.files.push(File { name, unit: "MHz", per_unit: 1e3, path });
            } else if listed.iter().any(|found| found.0 == cpu) {
                self.plain_cpus.push(cpu);
            }
        }
        self.files.len() > before || !self.plain_cpus.is_empty()
    }

    /// Adds sensors of each chosen AMD GPU, and tells whether any has them. GPUs are numbered in
    /// the order of their PCI addresses.
    pub fn add_gpus(&mut self, is_chosen: impl Fn(u64) -> bool, sensors: &[GpuSensor]) -> bool {
        let before = self.files.len();
        self.files.extend(gpu_files(AMD_GPUS.as_ref(), is_chosen, sensors));
        self.files.len() > before
    }

    /// A sensor that does not answer is left out.
    pub(super) fn read(&self) -> Vec<Reading> {
        let files = self.files.iter().filter_map(|file| {
            let value = number_in(&file.path)? / file.per_unit;
            Some(Reading { name: file.name.clone(), unit: file.unit, value })
        });
        let mut listed = if self.plain_cpus.is_empty() { Vec::new() } else { listed_frequencies() };
        listed.retain(|(cpu, _)| self.plain_cpus.contains(cpu));
        let plain = |(cpu, value)| Reading { name: frequency_name(cpu), unit: "MHz", value };
        files.chain(listed.into_iter().map(plain)).collect()
    }
}

fn frequency_name(cpu: usize) -> String {
    format!("CPU {cpu} frequency")
}

fn number_in(path: &Path) -> Option<f64> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// Each CPU and its megahertz.
fn listed_frequencies() -> Vec<(usize, f64)> {
    let text = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let of_cpu = |block: &str| {
        let mut fields = block.lines().filter_map(|line| line.split_once(':'));
        let mut field = |name| Some(fields.find(|field| field.0.trim() == name)?.1.trim());
        Some((field("processor")?.parse().ok()?, field("cpu MHz")?.parse().ok()?))
    };
    text.split("\n\n").filter_map(of_cpu).collect()
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn gpu_files(driver: &Path, is_chosen: impl Fn(u64) -> bool, sensors: &[GpuSensor]) -> Vec<File> {
    let devices = entries(driver).into_iter().filter(|entry| entry.join("vendor").exists());
    let mut files = Vec::new();
    for (device, gpu) in devices.zip(0..).filter(|&(_, gpu)| is_chosen(gpu)) {
        let places = [entries(&device.join("hwmon")), vec![device]].concat();
        for sensor in sensors {
            let (name, unit, per_unit, names) = sensor.description();
            let mut paths = names.iter().flat_map(|at| places.iter().map(move |dir| dir.join(at)));
            let file = |path| File { name: format!("GPU {gpu} {name}"), unit, per_unit, path };
            files.extend(paths.find(|path| number_in(path).is_some()).map(file));
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::GpuSensor::*;
    use super::*;

    #[test]
    fn sensors_of_the_chosen_gpu_are_found_and_scaled() {
        let driver = tempfile::tempdir().unwrap();
        for (name, text) in [
            ("bind", ""),
            ("0000:03:00.0/vendor", "0x1002"),
            ("0000:03:00.0/gpu_busy_percent", "1\n"),
            ("0000:c3:00.0/vendor", "0x1002"),
            ("0000:c3:00.0/gpu_busy_percent", "87\n"),
            ("0000:c3:00.0/hwmon/hwmon4/temp1_input", "41500\n"),
            ("0000:c3:00.0/hwmon/hwmon4/power1_average", ""),
            ("0000:c3:00.0/hwmon/hwmon4/power1_input", "312000000\n"),
        ] {
            let path = driver.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let files = gpu_files(driver.path(), |gpu| gpu == 1, &[Busy, Temperature, Power, Memory]);
        let readings = Sensors { files, ..Sensors::default() }.read().into_iter();
        let lines: Vec<_> =
            readings.map(|at| format!("{} {}{}", at.name, at.value, at.unit)).collect();
        assert_eq!(lines, ["GPU 1 busy 87%", "GPU 1 temperature 41.5°C", "GPU 1 power 312W"]);
    }
}
