//! Making room for code, and changing code that may be running.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use crate::loader::{Object, PF_R, PF_W, PF_X, PT_LOAD, Segment};

const PAGE: usize = 4096;
const REACH: usize = i32::MAX as usize;
const STEP: usize = 16 << 20;
const PROT_ALL: c_int = 7;
const MAP_PRIVATE: c_int = 0x02;
const MAP_FIXED: c_int = 0x10;
const MAP_ANONYMOUS: c_int = 0x20;

unsafe extern "C" {
    fn mmap(
        at: usize,
        size: usize,
        protection: c_int,
        flags: c_int,
        file: c_int,
        offset: i64,
    ) -> usize;
    fn mprotect(at: usize, size: usize, protection: c_int) -> c_int;
    fn munmap(at: usize, size: usize) -> c_int;
}

/// Maps the start of a file, which holds `contents`, within a jump's reach of all of `near`. It is
/// put just below `neighbour` if that will do, since there are only so many other places to try.
pub fn map_near(
    file: &File,
    contents: &[u8],
    near: Range<usize>,
    neighbour: Option<usize>,
) -> io::Result<&'static mut [u8]> {
    let size = contents.len();
    let steps = || (0..REACH / STEP).map(|step| step * STEP);
    // The program's heap grows from its end, so what is above is tried from far away.
    let below = steps().filter_map(|gap| near.start.checked_sub(size + PAGE + gap));
    let above =
        steps().map(|gap| near.start + REACH - gap - STEP).filter_map(|end| end.checked_sub(size));
    let reserve = |hint: usize| {
        // SAFETY: without MAP_FIXED the kernel gives only free memory.
        let start =
            unsafe { mmap(hint / PAGE * PAGE, size, PROT_ALL, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) };
        let end = start.checked_add(size)?;
        // Code may name an address a little outside its file.
        let reaches = end.max(near.end) - start.min(near.start) < REACH - 2 * STEP;
        if !reaches {
            // SAFETY: it was mapped just now.
            unsafe { unmap(start..end) };
        }
        reaches.then_some(start)
    };
    let beside = neighbour.and_then(|start| start.checked_sub(size));
    let start = beside.into_iter().chain([0]).chain(below).chain(above).find_map(reserve);
    let start =
        start.ok_or_else(|| io::Error::other("no memory near it is free and may hold code"))?;
    // SAFETY: this replaces or fills the memory that was reserved above.
    unsafe {
        // The sampler names code by its file. A disk that is mounted noexec refuses it.
        let is_mapped =
            mmap(start, size, PROT_ALL, MAP_PRIVATE | MAP_FIXED, file.as_raw_fd(), 0) == start;
        let image = std::slice::from_raw_parts_mut(start as *mut u8, size);
        if !is_mapped {
            image.copy_from_slice(contents);
        }
        Ok(image)
    }
}

/// # Safety
/// Nothing uses the memory any more.
pub unsafe fn unmap(addresses: Range<usize>) {
    // SAFETY: the caller's promise.
    unsafe { munmap(addresses.start, addresses.len()) };
}

/// Gives the segment at `start` the access that its flags name.
pub fn protect(start: usize, segment: &Segment) -> io::Result<()> {
    let bits =
        [(PF_R, 1), (PF_W, 2), (PF_X, 4)].into_iter().filter(|bit| segment.flags & bit.0 != 0);
    // SAFETY: it is the access that the segment's code expects.
    match unsafe {
        mprotect(start / PAGE * PAGE, start % PAGE + segment.size, bits.map(|bit| bit.1).sum())
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Writes jumps of at most 8 bytes over an object's code, which stays executable meanwhile.
///
/// # Safety
/// The code is right after each of the edits.
pub unsafe fn edit_code(object: &Object, edits: &[(usize, Vec<u8>)]) -> io::Result<()> {
    let is_code = |segment: &&Segment| segment.kind == PT_LOAD && segment.flags & PF_X != 0;
    for segment in object.headers.iter().filter(is_code) {
        let addresses = segment.addresses(object.bias);
        protect(addresses.start, &Segment { flags: PF_R | PF_W | PF_X, ..*segment })?;
        for (address, bytes) in edits.iter().filter(|edit| addresses.contains(&edit.0)) {
            // One store, so that neither another thread nor a patched `memcpy` meets half a jump.
            let start = match address % 8 + bytes.len() {
                ..=8 => address / 8 * 8,
                _ => (*address).min(addresses.end.next_multiple_of(PAGE) - 8),
            };
            // SAFETY: the word is in the pages that were just made writable.
            unsafe {
                let mut word = (start as *const [u8; 8]).read();
                word[address - start..][..bytes.len()].copy_from_slice(bytes);
                let word = u64::from_le_bytes(word);
                std::arch::asm!("mov [{}], {}", in(reg) start, in(reg) word, options(nostack));
            }
        }
        protect(addresses.start, segment)?;
    }
    Ok(())
}
