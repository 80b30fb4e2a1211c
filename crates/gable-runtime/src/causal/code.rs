//! Which candidates of the experiments are in a thread's stack.

use std::ffi::{OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gable_wire::causal::{Row, read_table};

use crate::loader;

const GO_ON: c_int = 0;
const STOP: c_int = 5;
const MAX_FRAMES: u32 = 256;

#[expect(improper_ctypes, reason = "the unwinder only passes the search on")]
unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, &mut Search<'_>) -> c_int,
        search: &mut Search<'_>,
    ) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, is_exact: &mut c_int) -> usize;
}

/// The launcher's rows, at their addresses in this process.
pub(super) struct Code(Vec<Row>);

struct Search<'a> {
    code: &'a Code,
    selected: u64,
    frames: u32,
    innermost: Option<u64>,
    is_selected: bool,
}

impl Code {
    /// `None` if no file that is loaded has candidates.
    pub fn read(directory: &Path) -> Option<Self> {
        let mut rows = Vec::new();
        for object in loader::objects() {
            let path = if object.path.is_empty() { c"/proc/self/exe" } else { &object.path };
            let table = read_table(directory, Path::new(OsStr::from_bytes(path.to_bytes())));
            let bias = object.bias as u64;
            let moved = |row: Row| Row { start: row.start + bias, end: row.end + bias, ..row };
            rows.extend(table.into_iter().flatten().map(moved));
        }
        rows.sort_by_key(|row| row.start);
        let code = Self(rows);
        // The unwinder prepares itself at its first use, which a signal handler must not be.
        code.search_stack(0);
        (!code.0.is_empty()).then_some(code)
    }

    fn at(&self, address: u64) -> &[Row] {
        let before = &self.0[..self.0.partition_point(|row| row.start <= address)];
        let Some(last) = before.last().filter(|last| address < last.end) else { return &[] };
        &before[before.partition_point(|row| row.start < last.start)..]
    }

    /// The innermost candidate of the calling thread, and whether `selected` is among them all.
    pub fn search_stack(&self, selected: u64) -> (Option<u64>, bool) {
        let mut search =
            Search { code: self, selected, frames: 0, innermost: None, is_selected: false };
        // SAFETY: the search outlives the walk.
        unsafe { _Unwind_Backtrace(visit, &mut search) };
        (search.innermost, search.is_selected)
    }
}

unsafe extern "C" fn visit(frame: *mut c_void, search: &mut Search<'_>) -> c_int {
    let mut is_exact = 0;
    // SAFETY: the unwinder gave the frame.
    let address = unsafe { _Unwind_GetIPInfo(frame, &mut is_exact) } as u64;
    // A return address may be the first of the next line.
    let rows = search.code.at(address.saturating_sub((is_exact == 0).into()));
    search.innermost = search.innermost.or(rows.first().map(|row| row.candidate));
    search.is_selected = rows.iter().any(|row| row.candidate == search.selected);
    search.frames += 1;
    if search.is_selected || search.frames == MAX_FRAMES { STOP } else { GO_ON }
}
