//! The checks of drivers, tools and permissions.

use gable_collect::nvidia::{Machine, find_cupti};
use gable_collect::runtime::Runtime;
use gable_collect::{amd, sampling};

use super::check::{Check, Listener, State};

/// Checks each thing that recording needs. What is missing is the answer, not a failure.
pub fn check_machine(tell: Listener<'_>) {
    let runtime = Runtime::unpack().map(|runtime| runtime.path().display().to_string());
    tell(Check::of("runtime", runtime));
    tell(Check::of("CPU", gable_cpu::Machine::find().map(|machine| machine.device().model)));
    let advice = |error| {
        format!(
            "{error}; `gable sample` will use a timer, which costs more. `sysctl \
             kernel.perf_event_paranoid=2` or a container's seccomp profile can allow them"
        )
    };
    let events = sampling::try_perf_events().map(|()| "can sample call stacks");
    tell(Check::of("perf events", events.map_err(advice)));
    check_nvidia(tell);
    check_amd(tell);
}

fn check_amd(tell: Listener<'_>) {
    let Some(machine) = amd::Machine::find() else {
        let advice = "no AMD GPU: load amdgpu, or start the container with `--device /dev/kfd \
                      --device /dev/dri`";
        return tell(Check::new(State::Missing, "AMD driver", advice));
    };
    tell(Check::of("AMD driver", amd::check_access().map(|()| "can be opened")));
    tell(Check::of("rocprofv3", machine.check_tool().map(|tool| tool.display())));
    for amd::Gpu { ordinal, device, .. } in &machine.gpus {
        let known = amd::Hardware::of(&device.arch);
        let found = known.map(|_| format!("{} ({})", device.model, device.arch));
        tell(Check::of(&format!("AMD GPU {ordinal}"), found));
    }
}

fn check_nvidia(tell: Listener<'_>) {
    let machine = match Machine::find() {
        Ok(machine) => machine,
        Err(error) => return tell(Check::new(State::Missing, "NVIDIA driver", error)),
    };
    let (major, minor) = machine.cuda_version;
    tell(Check::new(State::Ok, "NVIDIA driver", format!("CUDA {major}.{minor}")));
    let cupti = find_cupti(major, None);
    let found = cupti.as_ref().map(|it| format!("{} (API {})", it.path().display(), it.version()));
    tell(Check::of("CUPTI", found));
    for gpu in &machine.gpus {
        let name = format!("GPU {}", gpu.ordinal);
        tell(Check::new(State::Ok, &name, format!("{} ({})", gpu.device.model, gpu.device.arch)));
        if let Ok(cupti) = &cupti {
            let counters = machine.try_counters(cupti, gpu).map(|()| "can be read");
            tell(Check::of(&format!("{name} counters"), counters));
        }
    }
}
