//! The part of a rerun that counts what each instruction of every kernel does.

use std::ffi::CStr;

use gable_cupti::Cupti;
use gable_cupti::driver::Driver;
use gable_cupti::instruction_counters::InstructionCounters;
use gable_wire::records::CodeValues;

use super::code;
use super::counters::Place;
use super::failure::report;

pub(super) struct InstructionCounts {
    cupti: &'static Cupti,
    driver: &'static Driver,
    /// `None` where CUPTI refused.
    contexts: Vec<(Place, Option<InstructionCounters<'static>>)>,
    devices: Vec<u32>,
}

impl InstructionCounts {
    pub(super) fn new(cupti: &'static Cupti, driver: &'static Driver) -> Self {
        Self { cupti, driver, contexts: Vec::new(), devices: Vec::new() }
    }

    /// Gives whether they have only now been turned on there.
    pub(super) fn turn_on(&mut self, place: Place) -> bool {
        if self.contexts.iter().any(|(known, _)| known.context == place.context) {
            return false;
        }
        let names: &[&CStr] = &CodeValues::COUNTERS;
        let is_first = !self.devices.contains(&place.device);
        let counters =
            InstructionCounters::new(self.cupti, (place.context, place.device), names, is_first);
        self.devices.push(place.device);
        self.contexts.push((place, report(counters)));
        true
    }

    /// Waits for the GPU, and saves what has been counted.
    pub(super) fn save(&mut self) {
        for (place, counters) in &mut self.contexts {
            let Some(counters) = counters else { continue };
            let take = || self.driver.synchronize().and_then(|()| counters.take());
            if let Some(values) = report(self.driver.within(place.context, take)) {
                code::save(&values, None);
            }
        }
    }

    /// One of the contexts is about to end, and a new one may get its address.
    pub(super) fn forget_contexts(&mut self) {
        self.contexts.clear();
    }
}
