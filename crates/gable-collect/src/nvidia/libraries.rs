//! Finds CUPTI and the toolkit's programs. They come with the toolkit, with conda and with Python
//! packages, but not with the driver.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use gable_cupti::{Cupti, FILE_NAMES, LIBRARY_VARIABLE};

use super::error::NvidiaError;
use crate::installations::{children, python_packages};
use crate::launch::on_path;

/// Loads the CUPTI that [`LIBRARY_VARIABLE`] names, or else the best one for a driver of CUDA
/// `driver_major`. It also looks in the installation that `program` belongs to.
pub fn find_cupti(driver_major: u32, program: Option<&Path>) -> Result<Cupti, NvidiaError> {
    let candidates = match env::var_os(LIBRARY_VARIABLE) {
        Some(chosen) => vec![chosen.into()],
        None => {
            let directories = search_directories(program);
            let files = |name| directories.iter().map(move |directory| directory.join(name));
            FILE_NAMES.iter().flat_map(files).filter(|file| file.is_file()).collect()
        }
    };
    let mut reason = "it is in no CUDA toolkit, Python environment or library directory".to_owned();
    for path in candidates {
        match Cupti::open(&path) {
            Ok(cupti) if cupti.cuda_major() <= driver_major => return Ok(cupti),
            Ok(_) => reason = format!("{} is newer than the driver", path.display()),
            Err(error) => reason = error.message,
        }
    }
    Err(NvidiaError::NoCupti { reason, driver_major })
}

/// A CUPTI of CUDA 12. Triton and Nsight Compute bring their own, also where CUDA is newer.
pub(super) fn find_cupti_12(program: &Path) -> Option<PathBuf> {
    let prefixes = prefixes(Some(program));
    let sites = prefixes.iter().flat_map(|prefix| python_packages(prefix));
    let of_triton = sites.map(|site| site.join("triton/backends/nvidia/lib/cupti"));
    let usual = search_directories(Some(program)).into_iter().chain(of_triton);
    let suites = prefixes.iter().flat_map(|prefix| children(prefix, "nsight-compute-"));
    let suites = suites.chain(children(Path::new("/opt/nvidia/nsight-compute"), ""));
    let of_suites = suites.flat_map(|suite| children(&suite.join("host"), "target-"));
    let files = usual.map(|directory| directory.join("libcupti.so.12"));
    files.chain(of_suites.map(|it| it.join("libcupti.so.12.9"))).find(|file| file.is_file())
}

/// One of the toolkit's programs. Triton brings a few of them.
pub(super) fn find_tool(name: &str) -> Option<PathBuf> {
    let directories = |prefix: PathBuf| {
        let sites = python_packages(&prefix).into_iter();
        let packages = sites.flat_map(|site| {
            ["nvidia/cu13/bin", "triton/backends/nvidia/bin"].map(|it| site.join(it))
        });
        [prefix.join("bin")].into_iter().chain(packages)
    };
    let installed = prefixes(None).into_iter().flat_map(directories).map(|it| it.join(name));
    on_path(OsStr::new(name)).into_iter().chain(installed).find(|tool| tool.is_file())
}

/// Where a toolkit or a Python environment may be installed.
fn prefixes(program: Option<&Path>) -> Vec<PathBuf> {
    let mut prefixes: Vec<PathBuf> = Vec::new();
    let tools = ["nvcc", "python3"].map(|tool| on_path(OsStr::new(tool)).into_iter().next());
    let programs = program.into_iter().chain(tools.iter().flatten().map(PathBuf::as_path));
    let variables = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"];
    prefixes.extend(variables.iter().filter_map(env::var_os).map(PathBuf::from));
    prefixes.extend(programs.filter_map(|program| Some(program.parent()?.parent()?.to_owned())));
    prefixes.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    prefixes.extend(children(Path::new("/usr/local"), "cuda-"));
    prefixes.extend(env::home_dir().map(|home| home.join(".local")));
    prefixes.extend(["/usr/local", "/usr"].map(PathBuf::from));
    prefixes
}

fn search_directories(program: Option<&Path>) -> Vec<PathBuf> {
    let prefixes = prefixes(program);
    let library_path = env::var_os("LD_LIBRARY_PATH");
    let listed = library_path.iter().flat_map(env::split_paths).filter(|path| path.is_absolute());
    listed.chain(prefixes.iter().flat_map(|prefix| library_directories(prefix))).collect()
}

/// Where each kind of installation keeps CUPTI.
fn library_directories(prefix: &Path) -> Vec<PathBuf> {
    let debian = format!("lib/{}-linux-gnu", env::consts::ARCH);
    let plain = ["lib64", "lib", "extras/CUPTI/lib64", &debian].map(|child| prefix.join(child));
    let targets = children(&prefix.join("targets"), "").into_iter().map(|path| path.join("lib"));
    let sites = python_packages(prefix).into_iter();
    let packages =
        sites.flat_map(|site| ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"].map(|p| site.join(p)));
    plain.into_iter().chain(targets).chain(packages).collect()
}

/// The timeline's clock, for CUPTI to use.
pub(super) extern "C" fn read_clock() -> u64 {
    gable_wire::now_ns()
}
