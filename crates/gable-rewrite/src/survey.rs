//! One pass over a stretch of code, for what it says about the code elsewhere.

use std::ops::Range;

use iced_x86::{Code, FlowControl, Instruction, Mnemonic};

use crate::image::Image;

/// Functions that behave according to the library that their return address is in.
pub const LOADER: [&str; 4] = ["dlopen", "dlmopen", "dlsym", "dlvsym"];

#[derive(Default)]
pub struct Survey {
    /// How many instructions it has.
    pub instructions: usize,
    /// Where it jumps to, outside itself.
    pub jumps: Vec<u64>,
    /// What it calls directly.
    pub calls: Vec<u64>,
    /// Whether it calls anything, directly or not.
    pub makes_calls: bool,
    /// Those of the callees whose flags it reads, as only assembly does.
    pub flag_results: Vec<u64>,
    /// The code whose address it takes.
    pub labels: Vec<u64>,
    /// The code that it reads as data.
    pub reads: Vec<u64>,
    /// Whether it has a return or an indirect jump.
    pub may_return: bool,
    /// Whether it may run on into the bytes after it.
    pub runs_on: bool,
    pub calls_loader: bool,
    pub jumps_to_loader: bool,
}

/// Whether it only fills the space between pieces of code.
pub fn is_padding(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Nop || instruction.code() == Code::Int3
}

impl Survey {
    pub fn new(image: &Image<'_>, addresses: &Range<u64>) -> Self {
        let mut survey = Self::default();
        let mut flags_from = None;
        for instruction in image.decoder(addresses.clone()) {
            survey.instructions += 1;
            survey.flag_results.extend(flags_from.filter(|_| instruction.rflags_read() != 0));
            if instruction.rflags_modified() != 0 || instruction.flow_control() != FlowControl::Next
            {
                flags_from = instruction.is_call_near().then(|| instruction.near_branch_target());
            }
            survey.note_transfer(image, &instruction, addresses);
            if instruction.is_ip_rel_memory_operand() {
                let target = instruction.ip_rel_memory_address();
                let is_label = instruction.mnemonic() == Mnemonic::Lea;
                let list = if is_label { &mut survey.labels } else { &mut survey.reads };
                list.extend(image.is_code(target).then_some(target));
            }
        }
        survey
    }

    fn note_transfer(&mut self, image: &Image<'_>, instruction: &Instruction, own: &Range<u64>) {
        use FlowControl::*;
        let flow = instruction.flow_control();
        let target = instruction.near_branch_target();
        let is_call = instruction.is_call_near() || instruction.is_call_near_indirect();
        if !is_padding(instruction) {
            // A call at the very end is one that does not return.
            let stops = matches!(flow, Return | UnconditionalBranch | IndirectBranch | Exception);
            self.runs_on = !(stops || is_call || instruction.code() == Code::Hlt);
        }
        self.makes_calls |= is_call;
        self.may_return |= matches!(flow, Return | IndirectBranch);
        if flow == Next || (own.contains(&target) && !is_call) {
            return;
        }
        let list = if is_call { &mut self.calls } else { &mut self.jumps };
        list.extend((target != 0).then_some(target));
        if image.callee(instruction).import.is_some_and(|name| LOADER.contains(&name)) {
            self.calls_loader |= is_call;
            self.jumps_to_loader |= !is_call;
        }
    }
}
