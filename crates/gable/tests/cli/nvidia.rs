//! A machine whose driver and CUPTI are a stand-in that replays the H100 recording in `examples/`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use gable_formats::counter_table::{ORIGIN_COLUMNS, TIME_COLUMNS};
use gable_formats::manifest::Manifest;
use gable_model::column::IN_GRAPH;
use gable_testkit::{nvidia_packages, prerequisite, project_root};
use tempfile::TempDir;

use crate::{gable, stdout_of};

/// The example's kernels, as the driver names them and as gable should.
const KERNELS: [(&str, &str); 3] = [
    ("_Z12stream_triadP6float4PKS_S2_f", "stream_triad("),
    ("_Z11iterate_mapPfff", "iterate_map("),
    ("_Z14chase_pointersPjPKjj", "chase_pointers("),
];

/// A row of `pmc_perf.csv`.
pub type Row = BTreeMap<String, String>;

pub fn example() -> PathBuf {
    project_root().join("examples/h100")
}

/// Without what differs in each run: who made a launch, and when. Each starts at 0.
pub fn rows(workload: &Path) -> Vec<Row> {
    let table = csv::Reader::from_path(workload.join("pmc_perf.csv")).unwrap();
    let mut rows: Vec<Row> = table.into_deserialize().map(Result::unwrap).collect();
    for row in &mut rows {
        row.retain(|column, _| !ORIGIN_COLUMNS.contains(&column.as_str()) && column != IN_GRAPH);
        row.remove(ATOMIC_CYCLES);
        let times =
            TIME_COLUMNS.map(|column| row.get(column).and_then(|it| it.parse::<u64>().ok()));
        if let [Some(start), Some(end)] = times {
            row.extend(
                TIME_COLUMNS
                    .map(String::from)
                    .into_iter()
                    .zip([0, end - start].map(|it| it.to_string())),
            );
        }
    }
    rows
}

pub fn manifest(workload: &Path) -> Manifest {
    Manifest::read(workload).unwrap().unwrap()
}

/// Where NVIDIA's header for NVTX is, if a test may use it.
pub fn nvtx_headers() -> Option<PathBuf> {
    let installations = nvidia_packages()?;
    let packages = installations.iter().flat_map(|root| root.join("nvidia").read_dir().unwrap());
    let mut includes = packages.map(|package| package.unwrap().path().join("include"));
    let include = includes.find(|include| include.join("nvtx3").is_dir());
    prerequisite("NVTX in GABLE_TEST_NVIDIA_PACKAGES", include)
}

/// The directory with the stand-in's libraries and its program, `app`. Those in `with_pc_sampler`
/// sample program counters too.
pub fn build() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| {
        let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join("nvidia_stand_in");
        std::fs::create_dir_all(built.join("with_pc_sampler")).unwrap();
        let compile = |compiler: &str, file: &str, flags: &str| {
            let mut command = crate::compiler(compiler, &format!("nvidia_stand_in/{file}"));
            stdout_of(command.current_dir(&built).args(flags.split(' ')));
        };
        let library =
            "-std=c++17 -shared -fPIC -Wl,-soname,libcuda.so.1 -ldl library.o modules.o sampler.o";
        compile("c++", "modules.cpp", "-std=c++17 -fPIC -c");
        compile("c++", "sampler.cpp", "-std=c++17 -fPIC -c");
        compile("c++", "library.cpp", "-std=c++17 -fPIC -c");
        let mut link = Command::new("c++");
        stdout_of(link.current_dir(&built).args(library.split(' ')).args(["-o", "libcuda.so.1"]));
        compile("c++", "pc_sampler.cpp", &format!("{library} -o with_pc_sampler/libcuda.so.1"));
        let nvtx = nvtx_headers().map(|path| format!(" -DWITH_NVTX -isystem {}", path.display()));
        compile(
            "cc",
            "program.c",
            &format!("libcuda.so.1 -ldl -o app{}", nvtx.unwrap_or_default()),
        );
        // One file under all names, so that its parts share their state.
        for name in ["libcupti.so.13", "libnvidia-ml.so.1"] {
            for directory in [built.clone(), built.join("with_pc_sampler")] {
                let _ = std::os::unix::fs::symlink("libcuda.so.1", directory.join(name));
            }
        }
        built
    })
}

/// The example has no atomics, and its recording lacks this counter of them.
const ATOMIC_CYCLES: &str = "lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed";

/// A working directory with the table that the stand-in replays.
pub struct StandIn(TempDir);

impl StandIn {
    pub fn new() -> Self {
        Self::replaying(&rows(&example()))
    }

    pub fn replaying(rows: &[Row]) -> Self {
        let mut passes: Vec<_> =
            manifest(&example()).passes.into_iter().map(|p| p.counters).collect();
        let counters = || rows[0].keys().filter(|name| name.contains("__"));
        // The example needed no pass for tensor operations.
        let tensor = counters().filter(|name| !passes.concat().contains(name)).cloned().collect();
        passes.push(tensor);
        passes[2].push(ATOMIC_CYCLES.into());
        let mut table: String =
            passes.iter().map(|pass| format!("pass {}\n", pass.join(" "))).collect();
        for row in rows {
            let (name, _) =
                KERNELS.iter().find(|(_, start)| row["Kernel_Name"].starts_with(start)).unwrap();
            let [grid, block] =
                ["Grid_Size", "Workgroup_Size"].map(|c| row[c].parse::<u64>().unwrap());
            write!(table, "kernel {name} {} {block}", grid / block).unwrap();
            for column in [
                "LDS_Per_Workgroup",
                "Scratch_Per_Workitem",
                "Arch_VGPR",
                "Start_Timestamp",
                "End_Timestamp",
            ] {
                write!(table, " {}", row[column]).unwrap();
            }
            table.extend(counters().map(|counter| format!(" {counter} {}", row[counter])));
            writeln!(table, " {ATOMIC_CYCLES} 0").unwrap();
        }
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("table"), table).unwrap();
        std::os::unix::fs::symlink(build().join("app"), directory.path().join("app")).unwrap();
        Self(directory)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// gable on this machine, where `./app` is the stand-in's program.
    pub fn gable(&self) -> Command {
        let mut command = gable();
        command.current_dir(self.0.path()).env_remove("GABLE_CUPTI");
        command.env("LD_LIBRARY_PATH", build()).env("STAND_IN_REPLAY", self.path("table"));
        command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        command
    }
}
