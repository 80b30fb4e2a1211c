//! `gable doctor`: what can be collected on this machine, and how to enable the rest.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use gable_collect::nvidia::{Machine, find_cupti};
use gable_collect::runtime::Runtime;

/// Prints one line for each check. What is missing is the answer, not a failure.
pub fn run() -> anyhow::Result<ExitCode> {
    report("runtime", Runtime::unpack().map(|runtime| runtime.path().display().to_string()))?;
    check_nvidia()?;
    if Path::new("/dev/kfd").exists() {
        let advice = "gable does not collect on it; record with rocprof-compute or rocprofv3, and \
                      run `gable analyze` on the result";
        report("AMD GPU", Err::<String, _>(advice))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn check_nvidia() -> io::Result<()> {
    let machine = match Machine::find() {
        Ok(machine) => machine,
        Err(error) => return report("NVIDIA driver", Err::<String, _>(error)),
    };
    let (major, minor) = machine.cuda_version;
    line("ok", "NVIDIA driver", format_args!("CUDA {major}.{minor}"))?;
    let cupti = find_cupti(major, None);
    let found = cupti.as_ref().map(|it| format!("{} (API {})", it.path().display(), it.version()));
    report("CUPTI", found)?;
    for gpu in &machine.gpus {
        let name = format!("GPU {}", gpu.ordinal);
        line("ok", &name, format_args!("{} ({})", gpu.device.model, gpu.device.arch))?;
        if let Ok(cupti) = &cupti {
            let counters = machine.try_counters(cupti, gpu).map(|()| "can be read");
            report(&format!("{name} counters"), counters)?;
        }
    }
    Ok(())
}

fn report(subject: &str, finding: Result<impl Display, impl Display>) -> io::Result<()> {
    match finding {
        Ok(fact) => line("ok", subject, fact),
        Err(problem) => line("missing", subject, problem),
    }
}

fn line(state: &str, subject: &str, text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{state:<8} {subject:<15} {text}")
}
