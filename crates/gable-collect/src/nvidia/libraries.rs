//! Finds CUPTI, which comes with the toolkit, with conda and with Python packages, but not with
//! the driver.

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

fn search_directories(program: Option<&Path>) -> Vec<PathBuf> {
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
