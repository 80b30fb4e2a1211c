//! Samples the GPUs' counters as tracks, for a process whose runtime asks for nothing.

use std::os::unix::net::UnixStream;
use std::sync::mpsc;

use gable_model::{Warning, WarningKind};
use gable_wire::Recording;
use gable_wire::records::{Question, Wish};

use super::backend::read_clock;
use super::error::explain;
use super::libraries::find_cupti;
use super::machine::{Gpu, Machine};
use super::questions::Asked;
use super::sampling::Station;
use crate::launch::Program;

fn uses_cuda(pid: u32) -> bool {
    let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps).contains("/libcuda.so")
}

fn unsampled(cause: impl std::fmt::Display) -> Warning {
    Warning::new(WarningKind::MissingData, format!("the GPU's counters are not sampled: {cause}"))
}

/// Does `work`, and meanwhile samples every GPU if process `pid` or a descendant has loaded CUDA.
pub(crate) fn during<T>(
    (pid, program): (u32, &Program),
    recording: &Recording,
    work: impl FnOnce() -> T,
) -> (T, Vec<Warning>) {
    if !crate::sampling::descendants(pid).into_iter().any(uses_cuda) {
        return (work(), Vec::new());
    }
    let prepare = || -> Result<_, Box<dyn std::error::Error>> {
        let machine = Machine::find()?;
        let cupti = find_cupti(machine.cuda_version.0, Some(program.path()))?;
        cupti.use_system_ids_and_clock(read_clock)?;
        machine.check_can_count(&cupti)?;
        Ok((machine, cupti, crate::sampling::describe(pid, recording)?))
    };
    let (machine, cupti, image) = match prepare() {
        Ok(prepared) => prepared,
        Err(cause) => return (work(), vec![unsampled(cause)]),
    };
    let cupti = &cupti;
    std::thread::scope(|scope| {
        let start = |gpu| {
            let (questions, asked) = mpsc::channel();
            let &Gpu { uuid, .. } = gpu;
            let question = Question {
                wish: Wish::Rest,
                pid,
                start_ns: image.start_ns,
                gpu: uuid,
                ..Question::default()
            };
            questions.send(Asked { question, socket: UnixStream::pair().ok()?.0 }).ok()?;
            Some((questions, scope.spawn(move || Station::serve(cupti, gpu, recording, asked))))
        };
        let (desks, stations): (Vec<_>, Vec<_>) = machine.gpus.iter().filter_map(start).unzip();
        let result = work();
        drop(desks);
        let mut warnings = Vec::new();
        for losses in stations.into_iter().flat_map(|station| station.join()) {
            let (overflow, refusal) =
                losses.map_or_else(|it| (None, Some(it)), |it| (it.overflow, it.refusal));
            warnings
                .extend(overflow.into_iter().chain(refusal.as_ref().map(explain).map(unsampled)));
        }
        warnings.dedup();
        (result, warnings)
    })
}
