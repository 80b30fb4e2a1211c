//! `gable doctor`: what can be collected on this machine, and how to enable the rest.

mod self_test;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use gable_collect::nvidia::{Machine, find_cupti};
use gable_collect::runtime::Runtime;
use gable_collect::{amd, sampling};

/// The flags of `gable doctor`.
#[derive(clap::Args)]
pub struct Flags {
    /// Profile a kernel whose work is known instead, and check its counts
    #[arg(long)]
    self_test: bool,

    /// The GPU to test [default: the one that a program would take]
    #[arg(long, value_name = "N", requires = "self_test")]
    device: Option<u32>,
}

/// Prints one line for each check. What is missing is the answer, not a failure.
pub fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    if flags.self_test {
        return self_test::run(flags.device);
    }
    report("runtime", Runtime::unpack().map(|runtime| runtime.path().display().to_string()))?;
    report("CPU", gable_cpu::Machine::find().map(|machine| machine.device().model))?;
    let advice = |error| {
        format!(
            "{error}; `gable sample` will use a timer, which costs more. `sysctl \
             kernel.perf_event_paranoid=2` or a container's seccomp profile can allow them"
        )
    };
    let events = sampling::try_perf_events().map(|()| "can sample call stacks");
    report("perf events", events.map_err(advice))?;
    check_nvidia()?;
    check_amd()?;
    Ok(ExitCode::SUCCESS)
}

fn check_amd() -> io::Result<()> {
    let Some(machine) = amd::Machine::find() else {
        let advice = "no AMD GPU: load amdgpu, or start the container with `--device /dev/kfd \
                      --device /dev/dri`";
        return line("missing", "AMD driver", advice);
    };
    report("AMD driver", amd::check_access().map(|()| "can be opened"))?;
    report("rocprofv3", machine.check_tool().map(|tool| tool.display()))?;
    for amd::Gpu { ordinal, device, .. } in &machine.gpus {
        let known = amd::Hardware::of(&device.arch);
        let found = known.map(|_| format!("{} ({})", device.model, device.arch));
        report(&format!("AMD GPU {ordinal}"), found)?;
    }
    Ok(())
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
