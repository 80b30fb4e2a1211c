//! `profile` on a machine whose driver, rocprofv3 and HIP are stand-ins.

mod collection;
mod omniperf;
mod one_run;
mod pc_samples;
pub mod plans;
mod releases;

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::nvidia::Row;
use crate::{stdout_of, with_rerun};

/// What the driver says of a GPU, besides what all have in common.
#[derive(Clone, Copy)]
pub struct Chip {
    properties: &'static str,
    /// L2 channels in a die.
    banks: usize,
}

const MI100: Chip = Chip {
    properties: "gfx_target_version 90008\ndevice_id 29580\nsimd_count 480\narray_count 8\nnum_xcc 1",
    banks: 32,
};
pub const MI210: Chip = Chip {
    properties: "gfx_target_version 90010\ndevice_id 29711\nsimd_count 416\narray_count 8\nnum_xcc 1",
    banks: 32,
};
const MI355: Chip = Chip {
    properties: "gfx_target_version 90500\ndevice_id 30115\nsimd_count 1024\narray_count 32\nnum_xcc 8",
    banks: 16,
};
const ANY_GPU: &str = "simd_per_cu 4\nsimd_arrays_per_engine 1\nmax_waves_per_simd 8\n\
                       wave_front_size 64\nmax_engine_clk_fcompute 1700";

/// What programs are written in: `k TAG NAME [GRID]` launches a kernel, which takes TAG
/// microseconds. `run` is the number of the run, from 1.
const PRELUDE: &str = r#"
k() { echo "$$ kernel $1 ${3:-1024} ${GPU:-0} ${COPY:-0} ${GRAPH:-0} $2" >>"$STAND_IN_LOG"; }
push() { echo "$$ push $1" >>"$STAND_IN_LOG"; }
pop() { echo "$$ pop" >>"$STAND_IN_LOG"; }
run=$(($(wc -l <runs)))
eval "$1"
"#;

/// A ROCm installation of stand-ins, with gable under the old tools' names in `old/`.
static ROCM: LazyLock<PathBuf> = LazyLock::new(|| {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("amd_stand_in");
    ["bin", "lib"].iter().for_each(|name| fs::create_dir_all(root.join(name)).unwrap());
    for (compiler, file, flags) in [
        ("c++", "rocprofv3.cpp", "-std=c++17 -o bin/rocprofv3"),
        ("cc", "hip.c", "-shared -fPIC -o lib/libamdhip64.so"),
    ] {
        let mut command = crate::compiler(compiler, &format!("amd_stand_in/{file}"));
        stdout_of(command.current_dir(&root).args(flags.split(' ')));
    }
    let _ = symlink("libamdhip64.so", root.join("lib/libhiprtc.so"));
    stdout_of(crate::gable().args(["shims", "--overwrite"]).arg(root.join("old")));
    root
});

/// A working directory, and the topology of a machine.
pub struct Machine {
    directory: TempDir,
    banks: usize,
}

impl Machine {
    pub fn with(gpus: &[Chip]) -> Self {
        let banks = gpus.last().map_or(0, |chip| chip.banks);
        let machine = Self { directory: tempfile::tempdir().unwrap(), banks };
        let gpus = gpus.iter().map(|chip| format!("{}\n{ANY_GPU}\n", chip.properties));
        for (number, properties) in
            ["cpu_cores_count 8\n".into()].into_iter().chain(gpus).enumerate()
        {
            let node = machine.path(&format!("nodes/{number}"));
            fs::create_dir_all(&node).unwrap();
            fs::write(node.join("properties"), properties).unwrap();
        }
        fs::write(machine.path("app"), PRELUDE).unwrap();
        machine
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// gable, or an old tool, with these words. gable's own `rocprofv3` is first on the `PATH`.
    pub fn tool(&self, name: &str, words: &str) -> Command {
        let old = ROCM.join("old/bin");
        let mut command =
            if name == "gable" { crate::gable() } else { Command::new(old.join(name)) };
        command.args(words.split_whitespace()).current_dir(self.directory.path()).env_clear();
        command.env("PATH", format!("{}:{}/bin:/usr/bin:/bin", old.display(), ROCM.display()));
        command.env("ROCM_PATH", &*ROCM).env("AMD_KFD_TOPOLOGY", self.path("nodes"));
        command.env("XDG_CACHE_HOME", self.path("cache")).env("TMPDIR", self.directory.path());
        command
    }

    /// Profiles a script into `out`, in passes unless the flags ask for one run.
    fn profile(&self, tool: &str, flags: &str, script: &str) -> Command {
        let mut command = self.tool(tool, "profile -p out");
        match tool {
            "gable" => command.args(with_rerun(flags)),
            _ => command.args(flags.split_whitespace()),
        };
        command.args(["--", "sh", "app", script]);
        command
    }

    /// The lines of a file that the stand-ins keep.
    fn lines(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.path(name)).unwrap_or_default().lines().map(String::from).collect()
    }

    fn files(&self) -> BTreeSet<String> {
        let entries = fs::read_dir(self.path("out")).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    fn rows(&self, file: &str) -> Vec<Row> {
        let table = csv::Reader::from_path(self.path("out").join(file)).unwrap();
        table.into_deserialize().map(Result::unwrap).collect()
    }

    /// What the stand-in gives for a column, if gable defined that rightly.
    fn value(&self, column: &str, tag: u64) -> String {
        let meaning = if let Some((event, channel)) = column.trim_end_matches(']').split_once('[') {
            let channel: usize = channel.parse().unwrap();
            let die = channel / self.banks;
            let bank = channel % self.banks;
            let is_mi210 =
                fs::read_to_string(self.path("out/sysinfo.csv")).unwrap().contains("MI210");
            let event = if is_mi210 { event.replace("EA0", "EA") } else { event.into() };
            format!("select({event},[DIMENSION_XCC=[{die}],DIMENSION_INSTANCE=[{bank}]])")
        } else if let Some(level) = column.strip_suffix("_ACCUM") {
            format!("accumulate({level},HIGH_RES)")
        } else {
            column.into()
        };
        let hash = meaning.bytes().fold(0, |hash, letter| (hash * 31 + u64::from(letter)) % 99991);
        (tag * 1_000_000 + hash).to_string()
    }

    /// Checks that the rows of a file are the launches with these tags, with their own times and
    /// every counter. One with a negative tag has no counters.
    #[track_caller]
    fn assert_rows(&self, file: &str, tags: &[i64]) {
        let rows = self.rows(file);
        let durations = rows.iter().map(|row| {
            let [start, end] =
                ["Start_Timestamp", "End_Timestamp"].map(|it| row[it].parse::<u64>());
            end.unwrap() - start.unwrap()
        });
        let expected = tags.iter().map(|tag| tag.unsigned_abs() * 1000);
        assert_eq!(Vec::from_iter(durations), Vec::from_iter(expected), "{file}");
        let accumulated = file.replace(".csv", "_ACCUM");
        for (row, &tag) in rows.iter().zip(tags) {
            for column in counters(row) {
                let name = if column == "SQ_ACCUM_PREV_HIRES" { &accumulated } else { column };
                let expected = if tag < 0 { String::new() } else { self.value(name, tag as u64) };
                assert_eq!(row[column], expected, "{column} of {tag} in {file}");
            }
        }
    }
}

fn counters(row: &Row) -> Vec<&str> {
    let blocks = ["SQ", "SQC", "TA", "TD", "TCP", "TCC", "SPI", "CPC", "CPF", "GRBM"];
    let names = row.keys().map(String::as_str);
    names.filter(|name| blocks.contains(&name.split('_').next().unwrap())).collect()
}
