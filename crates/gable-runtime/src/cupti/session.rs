//! The process's one client of CUPTI, with the parts that the recording switches on.
//!
//! | Part | On in | Hears of |
//! |---|---|---|
//! | [`tracer`], the timeline | A trace, and a profile's first run | Graphs, and in a trace of PyTorch each launch |
//! | [`launches`], which pairs and counts them | Every run of a profile | Each launch |
//!
//! CUPTI calls back only for the functions of parts that are on, so a plain trace pays nothing for
//! counting.

use std::ffi::c_int;
use std::sync::Once;

use gable_cupti::callback::{DriverCall, LAUNCH_FUNCTIONS};
use gable_cupti::driver::Driver;
use gable_cupti::{Cupti, Result};
use gable_wire::Recording;
use gable_wire::records::timeline::TRACE_SETTING;
use gable_wire::records::{CodeTask, ProfileOrder};
use gable_wire::standby::STANDBY_SETTING;

use super::failure::report;
use super::{launches, tracer};
use crate::host::guard;
use crate::pause::is_collecting;
use crate::recorder::recording;
use crate::torch;

/// Called by the driver from within `cuInit`. It gives 1, so that the program runs whatever happens.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> c_int {
    static ONCE: Once = Once::new();
    guard((), || ONCE.call_once(start));
    1
}

fn start() {
    let Some(recording) = recording() else { return };
    let has_timeline = recording.setting(TRACE_SETTING).is_some();
    match crate::scope::order() {
        Some(order) => drop(report(start_parts(recording, has_timeline, Some(order)))),
        None if has_timeline => start_parts(recording, true, None).unwrap_or_else(tracer::give_up),
        None => {}
    }
}

fn start_parts(
    recording: &'static Recording,
    has_timeline: bool,
    order: Option<&'static ProfileOrder>,
) -> Result<()> {
    let suits = |own: &Cupti, order: &ProfileOrder| match order.code {
        CodeTask::Count => !own.counts_one_kernel(),
        _ => own.cuda_major() >= order.cuda_major,
    };
    let cupti = match Cupti::of_process()? {
        own if order.is_none_or(|order| suits(own, order)) => own,
        _ => Box::leak(Box::new(Cupti::named()?)),
    };
    let driver = &*Box::leak(Box::new(Driver::open()?));
    let mut functions = if has_timeline { tracer::functions(recording) } else { Vec::new() };
    functions.extend(order.into_iter().flat_map(launches::functions));
    // Python makes some launches outside any operator. On standby that must cost nothing.
    let is_on_standby = recording.setting(STANDBY_SETTING).is_some();
    if !is_on_standby && torch::is_observed() {
        functions.extend(LAUNCH_FUNCTIONS);
    }
    let overheard: &[&str] = if is_on_standby && order.is_none() { &LAUNCH_FUNCTIONS } else { &[] };
    cupti.subscribe(&functions, overheard, on_driver_call)?;
    if has_timeline {
        let has_windows = order.is_some_and(|order| order.full_launches.is_some());
        tracer::start(cupti, driver, recording, has_windows)?;
    }
    // Exit handlers run last first, so the GPU is waited for before the timeline ends.
    order.inspect(|order| launches::start(cupti, driver, order));
    Ok(())
}

fn on_driver_call(call: DriverCall<'_>) {
    // It decides whether a launch is recorded.
    launches::on_driver_call(call);
    if !LAUNCH_FUNCTIONS.contains(&call.function()) {
        tracer::on_driver_call(call);
    } else if !launches::is_on() && !call.is_beginning() {
        guard((), torch::after_launch);
    } else if !launches::is_on() && is_collecting() {
        guard((), torch::before_launch);
    }
}
