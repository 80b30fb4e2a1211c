//! Which rank of the whole job is at the other end of an MPI call.
//!
//! That takes `MPI_COMM_WORLD`, a constant of each family's header, so it is known only for the
//! families of Open MPI and MPICH.

use std::ffi::c_int;
use std::sync::OnceLock;

use super::loader::{self, Function};

pub(super) const SUCCESS: c_int = 0;
const MPICH_WORLD: usize = 0x4400_0000;

/// Calls a function that takes a handle and gives a number. Handles must be ones that the library
/// has just accepted, because it aborts on others.
pub(super) fn ask<T: Default>(function: &Function, handle: usize) -> Option<T> {
    type Ask<T> = unsafe extern "C" fn(usize, &mut T) -> c_int;
    let address = function.address()?;
    let mut answer = T::default();
    // SAFETY: each caller names a function of this type.
    let result = unsafe { std::mem::transmute::<usize, Ask<T>>(address)(handle, &mut answer) };
    (result == SUCCESS).then_some(answer)
}

pub(super) fn is_inter(communicator: usize) -> Option<bool> {
    static IS_INTER: Function = Function::named("PMPI_Comm_test_inter\0");
    Some(ask::<c_int>(&IS_INTER, communicator)? != 0)
}

/// Calls a function that takes only the address of a number.
fn update<T>(function: &Function, mut number: T) -> Option<T> {
    type Update<T> = unsafe extern "C" fn(&mut T) -> c_int;
    // SAFETY: each caller names a function of this type.
    let result =
        unsafe { std::mem::transmute::<usize, Update<T>>(function.address()?)(&mut number) };
    (result == SUCCESS).then_some(number)
}

static GROUP: Function = Function::named("PMPI_Comm_group\0");

struct World {
    handle: usize,
    group: usize,
    /// The place of `MPI_SOURCE` among the `int`s of a status.
    source: usize,
}

impl World {
    /// `handle` is any of the program's. MPICH's are integers, unless it has the standard's ABI.
    fn get(handle: usize) -> Option<&'static Self> {
        static WORLD: OnceLock<Option<World>> = OnceLock::new();
        static OPEN_MPI_WORLD: OnceLock<Option<usize>> = OnceLock::new();
        static ONLY_IN_MPICH: Function = Function::named("MPIR_Dup_fn\0");
        static IS_INITIALISED: Function = Function::named("PMPI_Initialized\0");
        let of_open_mpi = *OPEN_MPI_WORLD.get_or_init(|| loader::variable(c"ompi_mpi_comm_world"));
        let is_integer =
            handle as u32 >> 30 != 0 && [0, u32::MAX].contains(&((handle >> 32) as u32));
        if of_open_mpi.is_none() && !is_integer {
            // An integer on the stack may have anything above it, so a later call can still tell.
            return WORLD.get()?.as_ref();
        }
        let find = || {
            // A program that uses only sessions has no world.
            update::<c_int>(&IS_INITIALISED, 0).filter(|&is| is != 0)?;
            let (handle, source) = match of_open_mpi {
                Some(address) => (address, 0),
                None => ONLY_IN_MPICH.address().map(|_| (MPICH_WORLD, 2))?,
            };
            Some(Self { handle, group: ask(&GROUP, handle)?, source })
        };
        WORLD.get_or_init(find).as_ref()
    }

    /// `members` gives the group in which `rank` counts.
    fn translate(&self, rank: c_int, members: &Function, handle: usize) -> Option<u32> {
        type Translate = unsafe extern "C" fn(usize, c_int, &c_int, usize, &mut c_int) -> c_int;
        static TRANSLATE: Function = Function::named("PMPI_Group_translate_ranks\0");
        static FREE: Function = Function::named("PMPI_Group_free\0");
        let address = TRANSLATE.address()?;
        let group: usize = ask(members, handle)?;
        let mut translated = -1;
        // SAFETY: both groups are the library's, and it has just accepted the rank.
        unsafe {
            std::mem::transmute::<usize, Translate>(address)(
                group,
                1,
                &rank,
                self.group,
                &mut translated,
            )
        };
        update(&FREE, group);
        translated.try_into().ok()
    }
}

/// Negative ranks are `MPI_PROC_NULL` and `MPI_ANY_SOURCE`.
pub(super) fn in_communicator(rank: usize, communicator: usize) -> Option<u32> {
    static REMOTE_GROUP: Function = Function::named("PMPI_Comm_remote_group\0");
    let rank = u32::try_from(rank as c_int).ok()?;
    let world = World::get(communicator)?;
    if communicator == world.handle {
        return Some(rank);
    }
    let members = if is_inter(communicator)? { &REMOTE_GROUP } else { &GROUP };
    world.translate(rank as c_int, members, communicator)
}

pub(super) fn in_window(rank: usize, window: usize) -> Option<u32> {
    static WINDOW_GROUP: Function = Function::named("PMPI_Win_get_group\0");
    let rank = Some(rank as c_int).filter(|&rank| rank >= 0)?;
    World::get(window)?.translate(rank, &WINDOW_GROUP, window)
}

pub(super) fn sender(status: usize, communicator: usize) -> Option<u32> {
    let place = World::get(communicator)?.source;
    // SAFETY: a receive has just filled the status.
    let rank = unsafe { (status as *const c_int).add(place).read() };
    in_communicator(rank as usize, communicator)
}
