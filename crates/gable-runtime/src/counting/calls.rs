//! The calls of hot functions, when those are the kernels.

use std::arch::naked_asm;
use std::sync::atomic::Ordering::Relaxed;

use gable_wire::records::counting::{Call, MAX_TIMED_CALLS};

use super::area::{AREA, Reader};
use crate::host::guard;
use crate::recorder::with_stream;
use crate::vector_registers;

pub(super) fn routine() -> usize {
    save_and_record as *const () as usize
}

/// Keeps every register and flag.
#[unsafe(naked)]
unsafe extern "C" fn save_and_record() {
    naked_asm!(
        "push rbp",
        "mov rbp, rsp",
        "pushfq",
        ".irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
        "push \\r",
        ".endr",
        "cld",
        "mov edi, [rbp + 16]",
        "lea rsi, [rip + {record}]",
        "call {call_keeping}",
        ".irp r, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax",
        "pop \\r",
        ".endr",
        "popfq",
        "pop rbp",
        "ret",
        call_keeping = sym vector_registers::call_keeping,
        record = sym record,
    );
}

extern "C" fn record(event: u32) {
    let function = (event / 2) as u8;
    let is_return = event % 2 == 1;
    guard(None, || {
        let area = AREA.get()?;
        let calls = area.timed_calls.get(usize::from(function))?;
        if is_return && calls.fetch_add(1, Relaxed) + 1 >= MAX_TIMED_CALLS {
            area.muted[usize::from(function)].store(true, Relaxed);
        }
        with_stream(|stream| {
            area.harvest(Reader::Owner, stream.ticks(), stream);
            stream.write(&Call { time: stream.ticks(), function, is_return });
        })
    });
}
