//! MPI's C functions, for any implementation.
//!
//! Open MPI's handles are pointers and MPICH's are integers, but each argument takes one word in
//! both. So the wrappers pass words on, and ask the library itself what a handle stands for.
//!
//! Each function is wrapped under its `PMPI_` name too, since that is what Fortran's bindings call
//! once they have translated their arguments.
//!
//! MPI 4's large-count forms, such as `MPI_Send_c`, are not exported: mpi4py and others call them
//! if the symbols exist, which would fail on an older MPI. `MPI_Init` redirects those that exist.

use std::ffi::c_int;

use super::Message;
use super::imports::{self, Files, Replacement};
use super::loader::Function;
use super::mpi_call::Call;
use super::mpi_peers::{SUCCESS, ask, in_communicator, in_window, is_inter, sender};

/// Any other value is an error in every implementation.
const NO_LIBRARY: c_int = 15;

/// Room for any implementation's `MPI_Status`.
type Status = [u64; 8];

/// The value of an `int` argument.
fn int(word: usize) -> c_int {
    word as c_int
}

/// `MPI_IN_PLACE` is 1 in Open MPI and -1 in MPICH.
fn is_in_place(buffer: usize) -> bool {
    buffer == 1 || buffer == usize::MAX
}

fn bytes_of(count: u64, datatype: usize) -> Option<u64> {
    static SIZE: Function = Function::named("PMPI_Type_size_x\0");
    if count == 0 {
        Some(0)
    } else {
        count.checked_mul(ask::<i64>(&SIZE, datatype)?.try_into().ok()?)
    }
}

/// On an intercommunicator the root's own group passes a negative root, and no usable sizes.
fn rooted(root: usize, bytes: impl FnOnce() -> Option<u64>) -> Option<u64> {
    if int(root) < 0 { None } else { bytes() }
}

fn peers(communicator: usize) -> Option<usize> {
    static LOCAL: Function = Function::named("PMPI_Comm_size\0");
    static REMOTE: Function = Function::named("PMPI_Comm_remote_size\0");
    let group = if is_inter(communicator)? { &REMOTE } else { &LOCAL };
    ask::<c_int>(group, communicator)?.try_into().ok()
}

/// The type of a function's counts: `int`, or `MPI_Count` in its large-count form.
#[derive(Clone, Copy, PartialEq)]
enum Width {
    Int,
    Large,
}

impl Width {
    fn size(self, count: usize, datatype: usize) -> Option<u64> {
        let count = if self == Self::Int { int(count).into() } else { count as i64 };
        bytes_of(count.try_into().ok()?, datatype)
    }

    /// A negative rank is `MPI_PROC_NULL`, to which nothing goes.
    fn sent(self, count: usize, datatype: usize, to: usize) -> Option<u64> {
        if int(to) < 0 { Some(0) } else { self.size(count, datatype) }
    }

    fn received(self, status: usize, datatype: usize) -> Option<u64> {
        type Count = unsafe extern "C" fn(usize, usize, &mut usize) -> c_int;
        static INT: Function = Function::named("PMPI_Get_count\0");
        static LARGE: Function = Function::named("PMPI_Get_count_c\0");
        let address = if self == Self::Int { &INT } else { &LARGE }.address()?;
        let mut count = usize::MAX;
        // SAFETY: a word has room for either count, and a receive has just filled the status.
        unsafe { std::mem::transmute::<usize, Count>(address)(status, datatype, &mut count) };
        self.size(count, datatype)
    }

    /// The size of a block that `buffer` describes or, if it is in place, `other` does.
    fn block(self, buffer: usize, own: [usize; 2], other: Option<[usize; 2]>) -> Option<u64> {
        let [count, datatype] = if is_in_place(buffer) { other? } else { own };
        self.size(count, datatype)
    }

    fn to_all(
        self,
        buffer: usize,
        own: [usize; 2],
        other: [usize; 2],
        group: usize,
    ) -> Option<u64> {
        self.block(buffer, own, Some(other))?.checked_mul(peers(group)? as u64)
    }

    fn to_each(
        self,
        buffer: usize,
        own: [usize; 2],
        other: [usize; 2],
        group: usize,
    ) -> Option<u64> {
        let [counts, datatype] = if is_in_place(buffer) { other } else { own };
        // SAFETY: MPI has just read one count for each peer from there.
        let count = |peer| unsafe {
            match self {
                Self::Int => (counts as *const u32).add(peer).read().into(),
                Self::Large => (counts as *const u64).add(peer).read(),
            }
        };
        bytes_of((0..peers(group)?).map(count).try_fold(0, u64::checked_add)?, datatype)
    }
}

/// Whether a poll has found nothing, by the flag or the count that it has just set.
fn is_zero(answer: usize) -> bool {
    // SAFETY: the call has succeeded, and so has written an `int` there.
    unsafe { (answer as *const c_int).read() == 0 }
}

/// The function that stands for `$symbol`.
macro_rules! entry {
    ([$(#[$export:meta])?] $symbol:expr, $width:ident, $wrapper:ident($($argument:ident),*)) => {{
        static REAL: Function = Function::named(concat!($symbol, "\0"));
        $(#[$export])?
        unsafe extern "C-unwind" fn entry($($argument: usize),*) -> c_int {
            // SAFETY: the program's own call.
            unsafe { $wrapper(&REAL, Width::$width, $($argument),*) }
        }
        Replacement { name: $symbol, real: &REAL, entry: entry as *const () }
    }};
}

macro_rules! export {
    ($symbol:expr, $($call:tt)+) => {
        const _: Replacement = entry!([#[unsafe(export_name = $symbol)]] $symbol, Int, $($call)+);
    };
}

/// Exports the wrappers, and lists their large-count forms. Not every function has one, but then
/// nothing imports it.
macro_rules! wrap {
    ($width:ident; $(
        $name:ident($($argument:ident),*)
        $(after $prepare:ident)? $(filling $status:ident)? $(polling $found:ident)?
        $(=> $bytes:expr $(, peer $peer:expr)?)?;
    )+) => {const LARGE_COUNT_FORMS: &[[Replacement; 2]] = &[$({
        #[allow(clippy::too_many_arguments)]
        unsafe fn wrapper(real: &Function, $width: Width, $($argument: usize),*) -> c_int {
            type Real = unsafe extern "C-unwind" fn($($argument: usize),*) -> c_int;
            let Some(real) = real.address() else { return NO_LIBRARY };
            let is_poll = !<[usize]>::is_empty(&[$($found)?]);
            let name = match $width {
                Width::Int => stringify!($name),
                Width::Large => concat!(stringify!($name), "_c"),
            };
            let call = Call::begin(name, is_poll, &raw const real as usize);
            $(if call.is_some() { $prepare() })?
            // `MPI_STATUS_IGNORE` is 0 in Open MPI and 1 in MPICH.
            $(
                let mut spare = Status::default();
                let is_needed = $status <= 1 && call.is_some();
                let $status = if is_needed { &raw mut spare as usize } else { $status };
            )?
            // SAFETY: each of its arguments is a word, and is passed on as it came.
            let result = unsafe { std::mem::transmute::<usize, Real>(real)($($argument),*) };
            if let Some(call) = call {
                let in_vain = result == SUCCESS && [$(is_zero($found),)? false][0];
                call.end(in_vain, || match result {
                    SUCCESS => Message { bytes: [$($bytes,)? None][0], peer: [$($($peer,)?)? None][0] },
                    _ => Message::default(),
                });
            }
            result
        }
        export!(stringify!($name), wrapper($($argument),*));
        export!(concat!("P", stringify!($name)), wrapper($($argument),*));
        [
            entry!([] concat!(stringify!($name), "_c"), Large, wrapper($($argument),*)),
            entry!([] concat!("P", stringify!($name), "_c"), Large, wrapper($($argument),*)),
        ]
    }),+];};
}

fn redirect_large_counts() {
    imports::redirect(LARGE_COUNT_FORMS.as_flattened(), Files::All);
    imports::redefine(LARGE_COUNT_FORMS.as_flattened());
}

wrap! {
    width;

    MPI_Init(count, words) after redirect_large_counts;
    MPI_Init_thread(count, words, required, provided) after redirect_large_counts;
    MPI_Finalize();
    MPI_Comm_dup(group, new);
    MPI_Comm_split(group, colour, key, new);
    MPI_Comm_create(group, members, new);
    MPI_Comm_free(group);
    MPI_Comm_split_type(group, kind, key, info, new);
    MPI_Cart_create(group, dimensions, sizes, periods, reorder, new);
    MPI_Abort(group, code);

    MPI_Send(data, count, kind, to, tag, group)
        => width.sent(count, kind, to), peer in_communicator(to, group);
    MPI_Bsend(data, count, kind, to, tag, group)
        => width.sent(count, kind, to), peer in_communicator(to, group);
    MPI_Rsend(data, count, kind, to, tag, group)
        => width.sent(count, kind, to), peer in_communicator(to, group);
    MPI_Ssend(data, count, kind, to, tag, group)
        => width.sent(count, kind, to), peer in_communicator(to, group);
    MPI_Isend(data, count, kind, to, tag, group, request)
        => width.sent(count, kind, to), peer in_communicator(to, group);
    MPI_Ibsend(data, count, kind, to, tag, group, request)
        => width.sent(count, kind, to), peer in_communicator(to, group);
    MPI_Irsend(data, count, kind, to, tag, group, request)
        => width.sent(count, kind, to), peer in_communicator(to, group);
    MPI_Issend(data, count, kind, to, tag, group, request)
        => width.sent(count, kind, to), peer in_communicator(to, group);
    MPI_Recv(data, count, kind, from, tag, group, status)
        filling status => width.received(status, kind), peer sender(status, group);
    MPI_Irecv(data, count, kind, from, tag, group, request)
        => width.size(count, kind), peer in_communicator(from, group);
    MPI_Sendrecv(data, count, kind, to, tag, into, room, into_kind, from, from_tag, group, status)
        => width.sent(count, kind, to), peer in_communicator(to, group);
    MPI_Sendrecv_replace(data, count, kind, to, tag, from, from_tag, group, status)
        => width.sent(count, kind, to), peer in_communicator(to, group);
    MPI_Probe(from, tag, group, status);
    MPI_Mprobe(from, tag, group, message, status);
    MPI_Mrecv(data, count, kind, message, status) filling status => width.received(status, kind);
    MPI_Imrecv(data, count, kind, message, request) => width.size(count, kind);
    MPI_Start(request);
    MPI_Startall(count, requests);
    MPI_Wait(request, status);
    MPI_Waitall(count, requests, statuses);
    MPI_Waitany(count, requests, index, status);
    MPI_Waitsome(count, requests, done, indices, statuses);
    MPI_Iprobe(from, tag, group, found, status) polling found;
    MPI_Improbe(from, tag, group, found, message, status) polling found;
    MPI_Test(request, found, status) polling found;
    MPI_Testall(count, requests, found, statuses) polling found;
    MPI_Testany(count, requests, index, found, status) polling found;
    MPI_Testsome(count, requests, found, indices, statuses) polling found;

    MPI_Barrier(group);
    MPI_Ibarrier(group, request);
    MPI_Bcast(data, count, kind, root, group) => rooted(root, || width.size(count, kind));
    MPI_Ibcast(data, count, kind, root, group, request) => rooted(root, || width.size(count, kind));
    MPI_Reduce(data, into, count, kind, operation, root, group)
        => rooted(root, || width.size(count, kind));
    MPI_Ireduce(data, into, count, kind, operation, root, group, request)
        => rooted(root, || width.size(count, kind));
    MPI_Allreduce(data, into, count, kind, operation, group) => width.size(count, kind);
    MPI_Iallreduce(data, into, count, kind, operation, group, request) => width.size(count, kind);
    MPI_Scan(data, into, count, kind, operation, group) => width.size(count, kind);
    MPI_Exscan(data, into, count, kind, operation, group) => width.size(count, kind);
    MPI_Reduce_scatter(data, into, counts, kind, operation, group);
    MPI_Reduce_scatter_block(data, into, count, kind, operation, group);
    MPI_Gather(data, count, kind, into, room, into_kind, root, group)
        => rooted(root, || width.block(data, [count, kind], Some([room, into_kind])));
    MPI_Gatherv(data, count, kind, into, rooms, offsets, into_kind, root, group)
        => rooted(root, || width.block(data, [count, kind], None));
    MPI_Scatter(data, count, kind, into, room, into_kind, root, group)
        => rooted(root, || width.block(into, [room, into_kind], Some([count, kind])));
    MPI_Scatterv(data, counts, offsets, kind, into, room, into_kind, root, group)
        => rooted(root, || width.block(into, [room, into_kind], None));
    MPI_Allgather(data, count, kind, into, room, into_kind, group)
        => width.block(data, [count, kind], Some([room, into_kind]));
    MPI_Iallgather(data, count, kind, into, room, into_kind, group, request)
        => width.block(data, [count, kind], Some([room, into_kind]));
    MPI_Allgatherv(data, count, kind, into, rooms, offsets, into_kind, group)
        => width.block(data, [count, kind], None);
    MPI_Alltoall(data, count, kind, into, room, into_kind, group)
        => width.to_all(data, [count, kind], [room, into_kind], group);
    MPI_Ialltoall(data, count, kind, into, room, into_kind, group, request)
        => width.to_all(data, [count, kind], [room, into_kind], group);
    MPI_Alltoallv(data, counts, offsets, kind, into, rooms, into_offsets, into_kind, group)
        => width.to_each(data, [counts, kind], [rooms, into_kind], group);
    MPI_Ialltoallv(data, counts, offsets, kind, into, rooms, into_offsets, into_kind, group, request)
        => width.to_each(data, [counts, kind], [rooms, into_kind], group);
    MPI_Alltoallw(data, counts, offsets, kinds, into, rooms, into_offsets, into_kinds, group);
    MPI_Igather(data, count, kind, into, room, into_kind, root, group, request)
        => rooted(root, || width.block(data, [count, kind], Some([room, into_kind])));
    MPI_Iscatter(data, count, kind, into, room, into_kind, root, group, request)
        => rooted(root, || width.block(into, [room, into_kind], Some([count, kind])));
    MPI_Neighbor_allgather(data, count, kind, into, room, into_kind, group)
        => width.size(count, kind);
    MPI_Neighbor_alltoall(data, count, kind, into, room, into_kind, group);
    MPI_Neighbor_alltoallv(data, counts, offsets, kind, into, rooms, into_offsets, into_kind, group);

    MPI_Put(data, count, kind, to, offset, room, into_kind, window)
        => width.sent(count, kind, to), peer in_window(to, window);
    MPI_Get(into, room, into_kind, from, offset, count, kind, window)
        => width.sent(room, into_kind, from), peer in_window(from, window);
    MPI_Accumulate(data, count, kind, to, offset, room, into_kind, operation, window)
        => width.sent(count, kind, to), peer in_window(to, window);
    MPI_Win_fence(assertion, window);
    MPI_Win_lock(kind, rank, assertion, window);
    MPI_Win_unlock(rank, window);
    MPI_Win_flush(rank, window);
    MPI_Win_flush_all(window);
    MPI_Win_lock_all(assertion, window);
    MPI_Win_unlock_all(window);
    MPI_Win_create(data, room, unit, info, group, window);
    MPI_Win_allocate(room, unit, info, group, data, window);
    MPI_Win_free(window);
    MPI_Win_complete(window);
    MPI_Win_wait(window);

    MPI_File_open(group, path, mode, info, file);
    MPI_File_close(file);
    MPI_File_sync(file);
    MPI_File_set_view(file, offset, kind, layout, representation, info);
    MPI_File_read(file, data, count, kind, status)
        filling status => width.received(status, kind);
    MPI_File_write(file, data, count, kind, status) => width.size(count, kind);
    MPI_File_read_all(file, data, count, kind, status)
        filling status => width.received(status, kind);
    MPI_File_write_all(file, data, count, kind, status) => width.size(count, kind);
    MPI_File_read_at(file, offset, data, count, kind, status)
        filling status => width.received(status, kind);
    MPI_File_write_at(file, offset, data, count, kind, status) => width.size(count, kind);
    MPI_File_read_at_all(file, offset, data, count, kind, status)
        filling status => width.received(status, kind);
    MPI_File_write_at_all(file, offset, data, count, kind, status) => width.size(count, kind);
    MPI_File_read_shared(file, data, count, kind, status)
        filling status => width.received(status, kind);
    MPI_File_write_shared(file, data, count, kind, status) => width.size(count, kind);
    MPI_File_read_ordered(file, data, count, kind, status)
        filling status => width.received(status, kind);
    MPI_File_write_ordered(file, data, count, kind, status) => width.size(count, kind);
    MPI_File_iread(file, data, count, kind, request) => width.size(count, kind);
    MPI_File_iwrite(file, data, count, kind, request) => width.size(count, kind);
    MPI_File_iread_all(file, data, count, kind, request) => width.size(count, kind);
    MPI_File_iwrite_all(file, data, count, kind, request) => width.size(count, kind);
    MPI_File_iread_at(file, offset, data, count, kind, request) => width.size(count, kind);
    MPI_File_iwrite_at(file, offset, data, count, kind, request) => width.size(count, kind);
    MPI_File_iread_at_all(file, offset, data, count, kind, request) => width.size(count, kind);
    MPI_File_iwrite_at_all(file, offset, data, count, kind, request) => width.size(count, kind);
}
