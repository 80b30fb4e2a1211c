//! The hooks of Kokkos Tools, as `Kokkos_Profiling_C_Interface.h` declares them. Every string that
//! they take is null or a C string.

use std::ffi::{c_char, c_int, c_void};
use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use gable_wire::records::regions::{KokkosMemory, Metadata, Subject};

use super::{alone, enter, is_wanted, leave};
use crate::host::{c_text, guard};
use crate::markers;
use crate::pause::is_collecting;
use crate::recorder::with_stream;
use crate::scope::{self, Nest};

/// The name of a memory space.
#[repr(C)]
struct Space([u8; 64]);

impl Space {
    fn name(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

/// A range that may overlap others.
#[derive(Default)]
struct Section {
    name: Vec<u8>,
    /// The ids of its starts that have not been stopped.
    started: Vec<u64>,
}

/// By id. Those that are destroyed leave room for new ones.
static SECTIONS: Mutex<Vec<Option<Section>>> = Mutex::new(Vec::new());

fn sections() -> MutexGuard<'static, Vec<Option<Section>>> {
    SECTIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn with_section(id: u32, change: impl FnOnce(&mut Option<Section>)) {
    if is_wanted(Subject::KokkosRegion) {
        guard(None, || sections().get_mut(id as usize).map(change));
    }
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_init_library(_: c_int, _version: u64, _devices: u32, _: *const c_void) {
    guard((), || alone::begin(b"kokkos_main"));
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_finalize_library() {
    guard((), alone::finish);
}

/// Kokkos would otherwise wait for the GPU around every kernel, and so change what is measured.
#[unsafe(no_mangle)]
extern "C" fn kokkosp_request_tool_settings(_: u32, requires_global_fencing: Option<&mut bool>) {
    if let Some(requires_global_fencing) = requires_global_fencing {
        *requires_global_fencing = false;
    }
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_print_help(_program: *const c_char) {
    let help = "gable's Kokkos tool takes no arguments. ROCPROFSYS_* variables configure it; see \
                `rocprof-sys-run --help`.\n";
    guard((), || drop(std::io::stdout().write_all(help.as_bytes())));
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_parse_args(count: c_int, _words: *const *const c_char) {
    if count > 1 {
        guard((), || crate::recorder::notice("--kokkos-tools-args has no effect on gable"));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_declare_metadata(key: *const c_char, value: *const c_char) {
    // SAFETY: the header asks for strings.
    let (key, value) = unsafe { (c_text(key), c_text(value)) };
    if is_wanted(Subject::KokkosRegion) {
        guard(None, || {
            with_stream(|stream| {
                let key = stream.intern(key);
                let value = stream.intern(value);
                stream.write(&Metadata { key, value });
            })
        });
    }
}

macro_rules! bracket {
    ($($begin:ident, $end:ident: $subject:ident;)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $begin(name: *const c_char, device: u32, id: Option<&mut u64>) {
            // They nest on their thread, so the id is not needed.
            id.into_iter().for_each(|id| *id = 0);
            // SAFETY: the header asks for a string.
            let name = unsafe { c_text(name) };
            enter(Subject::$subject, name, device.into());
            if Subject::$subject != Subject::KokkosFence {
                guard((), || scope::begin_kernel(name));
            }
        }

        #[unsafe(no_mangle)]
        extern "C" fn $end(_id: u64) {
            if Subject::$subject != Subject::KokkosFence {
                guard((), scope::end_kernel);
            }
            leave(Subject::$subject);
        }
    )+};
}

bracket! {
    kokkosp_begin_parallel_for, kokkosp_end_parallel_for: KokkosFor;
    kokkosp_begin_parallel_reduce, kokkosp_end_parallel_reduce: KokkosReduce;
    kokkosp_begin_parallel_scan, kokkosp_end_parallel_scan: KokkosScan;
    kokkosp_begin_fence, kokkosp_end_fence: KokkosFence;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_push_profile_region(name: *const c_char) {
    // SAFETY: the header asks for a string.
    let name = unsafe { c_text(name) };
    enter(Subject::KokkosRegion, name, 0);
    guard((), || scope::push(Nest::KokkosRegions, name));
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_pop_profile_region() {
    scope::pop(Nest::KokkosRegions);
    leave(Subject::KokkosRegion);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_create_profile_section(name: *const c_char, id: Option<&mut u32>) {
    let Some(id) = id else { return };
    *id = guard(u32::MAX, || {
        let mut sections = sections();
        let free = sections.iter().position(Option::is_none).unwrap_or_else(|| {
            sections.push(None);
            sections.len() - 1
        });
        // SAFETY: the header asks for a string.
        sections[free] = Some(Section { name: unsafe { c_text(name) }.into(), started: vec![] });
        free as u32
    });
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_start_profile_section(id: u32) {
    with_section(id, |section| {
        if let Some(section) = section {
            section.started.push(markers::start(&section.name));
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_stop_profile_section(id: u32) {
    with_section(id, |section| {
        if let Some(range) = section.as_mut().and_then(|section| section.started.pop()) {
            markers::stop(range);
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_destroy_profile_section(id: u32) {
    guard(None, || sections().get_mut(id as usize)?.take());
}

fn mark(parts: &[&[u8]]) {
    if is_wanted(Subject::KokkosRegion) {
        guard((), || markers::mark(&parts.concat()));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_profile_event(name: *const c_char) {
    // SAFETY: the header asks for a string.
    mark(&[unsafe { c_text(name) }]);
}

fn side(on_device: bool) -> &'static [u8] {
    if on_device { b"[device]" } else { b"[host]" }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_dual_view_sync(label: *const c_char, _: usize, to_device: bool) {
    // SAFETY: the header asks for a string.
    mark(&[unsafe { c_text(label) }, b" [dual_view_sync]", side(to_device)]);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_dual_view_modify(label: *const c_char, _: usize, on_device: bool) {
    // SAFETY: the header asks for a string.
    mark(&[unsafe { c_text(label) }, b" [dual_view_modify]", side(on_device)]);
}

fn memory(space: &Space, label: &[u8], bytes: u64, freed: bool) {
    guard((), || {
        if is_wanted(Subject::KokkosRegion) && is_collecting() {
            with_stream(|stream| {
                let label = stream.intern(label);
                let space = stream.intern(space.name());
                stream.write(&KokkosMemory { time: stream.ticks(), label, space, bytes, freed });
            });
        }
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_allocate_data(at: Space, label: *const c_char, _: usize, size: u64) {
    // SAFETY: the header asks for a string.
    memory(&at, unsafe { c_text(label) }, size, false);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_deallocate_data(at: Space, label: *const c_char, _: usize, size: u64) {
    // SAFETY: the header asks for a string.
    memory(&at, unsafe { c_text(label) }, size, true);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_begin_deep_copy(
    to_space: Space,
    to: *const c_char,
    _: usize,
    from_space: Space,
    from: *const c_char,
) {
    // SAFETY: the header asks for strings.
    let (to, from) = unsafe { (c_text(to), c_text(from)) };
    guard((), || {
        let name = [to_space.name(), b"=", to, b" <- ", from_space.name(), b"=", from].concat();
        enter(Subject::KokkosCopy, &name, 0);
    });
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_end_deep_copy() {
    leave(Subject::KokkosCopy);
}
