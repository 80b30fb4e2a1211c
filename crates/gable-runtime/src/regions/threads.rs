//! Creating threads and waiting for them.

use std::ffi::c_int;

use gable_wire::records::regions::Subject;

use super::loader::Function;
use super::{enter, leave};

const ENOSYS: c_int = 38;

macro_rules! wrap {
    ($($name:ident($($argument:ident),+): $subject:ident $(starting $function:ident($with:ident))?;)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: usize),+) -> c_int {
            type Real = unsafe extern "C-unwind" fn($($argument: usize),+) -> c_int;
            static REAL: Function = Function::named(concat!(stringify!($name), "\0"));
            let Some(real) = REAL.address() else { return ENOSYS };
            $(let ($function, $with) = crate::counting::adopt($function, $with);
            let ($function, $with) = crate::causal::adopt($function, $with);)?
            enter(Subject::$subject, stringify!($name).as_bytes(), 0);
            // SAFETY: each of its arguments is a word, and is passed on as it came.
            let result = unsafe { std::mem::transmute::<usize, Real>(real)($($argument),+) };
            leave(Subject::$subject);
            result
        }
    )+};
}

wrap! {
    pthread_create(thread, attributes, function, argument): Create starting function(argument);
    thrd_create(thread, function, argument): Create starting function(argument);
    pthread_join(thread, result): Join;
    pthread_barrier_wait(barrier): Barrier;
}
