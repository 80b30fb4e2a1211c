//! Callbacks: CUPTI calls these on the program's own threads, around its calls to the driver.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use crate::driver::{Context, Function, Stream};
use crate::layout::{self, CallbackData, Handle};
use crate::library::{call, text};
use crate::{Cupti, Error, Result, calls, code, gate};

/// A call of a driver function, which the handler sees twice: as it begins and as it ends.
#[derive(Clone, Copy)]
pub struct DriverCall<'a> {
    pub(crate) data: &'a CallbackData,
    function: &'static str,
}

/// What a kernel launch asks for.
#[derive(Clone, Copy)]
pub struct LaunchArguments<'a> {
    /// The kernel.
    pub function: Function,
    /// Its mangled name.
    pub name: &'a CStr,
    /// Blocks in each dimension.
    pub grid: [u32; 3],
    /// Threads of a block in each dimension.
    pub block: [u32; 3],
    /// Bytes of dynamic shared memory for each block.
    pub dynamic_shared_bytes: u32,
    /// The stream that it goes to.
    pub stream: Stream,
}

/// The functions that [`DriverCall::launch`] understands.
pub const LAUNCH_FUNCTIONS: [&str; 3] =
    ["cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchCooperativeKernel"];

/// A function's name without the suffixes of its variants, such as `_v2` and `_ptsz`.
fn stem(name: &CStr) -> &str {
    name.to_str().unwrap_or_default().split('_').next().unwrap_or_default()
}

impl<'a> DriverCall<'a> {
    fn full_name(self) -> &'a CStr {
        // SAFETY: CUPTI's names of functions are static.
        unsafe { text(self.data.functionName) }.unwrap_or_default()
    }

    /// The function's name, without suffixes such as `_v2` and `_ptsz`.
    pub fn function(self) -> &'static str {
        self.function
    }

    /// The number that the activity records of this call's work carry.
    pub fn correlation(self) -> u32 {
        self.data.correlationId
    }

    /// The calling thread's context, if it has one.
    pub fn context(self) -> Option<Context> {
        Context::from_handle(self.data.context)
    }

    /// Whether the function has yet to run.
    pub fn is_beginning(self) -> bool {
        self.data.callbackSite == layout::CUPTI_API_ENTER
    }

    /// Whether the call is over and went well.
    pub fn succeeded(self) -> bool {
        // SAFETY: on exit, CUPTI points to the function's result.
        !self.is_beginning() && unsafe { self.data.functionReturnValue.as_ref() } == Some(&0)
    }

    /// The arguments, if this is one of the [`LAUNCH_FUNCTIONS`].
    pub fn launch(self) -> Option<LaunchArguments<'a>> {
        macro_rules! read {
            ($type:ty, |$call:ident| $shape:expr) => {{
                let $call = self.data.functionParams.cast::<$type>().as_ref()?;
                let shape = $shape;
                let grid = [shape.gridDimX, shape.gridDimY, shape.gridDimZ];
                let block = [shape.blockDimX, shape.blockDimY, shape.blockDimZ];
                ($call.f, grid, block, shape.sharedMemBytes, shape.hStream)
            }};
        }
        // SAFETY: for the time of the callback, the arguments have the layout of the function that
        // is named, and the symbol is null or a string.
        let ((function, grid, block, dynamic_shared_bytes, stream), name) = unsafe {
            let arguments = match self.function() {
                "cuLaunchKernel" => read!(layout::LaunchKernel, |call| call),
                "cuLaunchCooperativeKernel" => read!(layout::LaunchCooperativeKernel, |call| call),
                "cuLaunchKernelEx" => read!(layout::LaunchKernelEx, |call| call.config.as_ref()?),
                _ => return None,
            };
            (arguments, text(self.data.symbolName).unwrap_or(c"<unnamed>"))
        };
        let function = Function(function);
        let stream = Stream::from_handle(stream, self.full_name().to_bytes().ends_with(b"_ptsz"));
        Some(LaunchArguments { function, name, grid, block, dynamic_shared_bytes, stream })
    }
}

struct Subscription {
    handler: fn(DriverCall<'_>),
    /// CUPTI's handle.
    subscriber: usize,
    /// Those of the functions that the handler hears of, by callback id less one. Reading the name
    /// anew for each call would slow every launch.
    stems: Vec<Option<&'static str>>,
    /// Those of them that it hears of only while they are timed.
    overheard: &'static [&'static str],
    /// Whether the [`gate`] guards each, once it is known that it will be used.
    guarded: OnceLock<Vec<bool>>,
}

/// While this lives, no other thread is in a function of the driver that could run a kernel.
pub struct ShutGate<'a> {
    cupti: &'a Cupti,
    /// The callbacks that were off.
    borrowed: Vec<u32>,
}

impl Drop for ShutGate<'_> {
    fn drop(&mut self) {
        for &id in &self.borrowed {
            let domain = layout::CUPTI_CB_DOMAIN_DRIVER_API;
            let _ = self.cupti.switch_callback(domain, id, calls::is_timed(id));
        }
        gate::open();
    }
}

impl Subscription {
    fn stem(&self, domain: u32, id: u32) -> Option<&'static str> {
        let stem = self.stems.get((id as usize).wrapping_sub(1));
        *stem.filter(|_| domain == layout::CUPTI_CB_DOMAIN_DRIVER_API)?
    }

    fn keeps_on(&self, domain: u32, id: u32) -> bool {
        self.stem(domain, id).is_some_and(|stem| !self.overheard.contains(&stem))
    }

    fn guards(&self, domain: u32, id: u32) -> bool {
        let guarded = self.guarded.get().and_then(|all| all.get((id as usize).wrapping_sub(1)));
        domain == layout::CUPTI_CB_DOMAIN_DRIVER_API && guarded == Some(&true)
    }
}

thread_local! {
    /// Whether the thread is in the handler, whose calls are not the program's.
    static IS_HANDLING: Cell<bool> = const { Cell::new(false) };
}

static SUBSCRIPTION: OnceLock<Subscription> = OnceLock::new();

type Callback = unsafe extern "C" fn(Handle, u32, u32, *const c_void);

impl Cupti {
    /// Has `handler` told of every variant of the named driver `functions`, and of the `overheard`
    /// ones while [their calls are timed](Self::switch_timed_calls).
    /// CUPTI allows a process one subscriber, so this fails under another profiler.
    pub fn subscribe(
        &self,
        functions: &[&str],
        overheard: &'static [&'static str],
        handler: fn(DriverCall<'_>),
    ) -> Result<()> {
        if SUBSCRIPTION.get().is_some() {
            return Err(Error::other("callbacks are already subscribed"));
        }
        let mut subscriber = Handle::default();
        // SAFETY: the signature is CUPTI's, and the callback lives as long as the process.
        unsafe {
            call!(self, cuptiSubscribe(
                &mut subscriber => *mut Handle, dispatch => Callback, Handle::default() => Handle))
        }?;
        // Found by name, because each release adds variants under new ids.
        let domain = layout::CUPTI_CB_DOMAIN_DRIVER_API;
        let stems = (1..).map_while(|id| self.callback_name(domain, id)).map(stem);
        let is_heard = |stem: &&str| functions.contains(stem) || overheard.contains(stem);
        let stems = stems.map(|stem| Some(stem).filter(is_heard)).collect();
        let subscriber = subscriber as usize;
        let guarded = OnceLock::new();
        let subscription = SUBSCRIPTION.get_or_init(|| Subscription {
            handler,
            subscriber,
            stems,
            overheard,
            guarded,
        });
        let ids = (1..).take(subscription.stems.len());
        ids.filter(|&id| subscription.keeps_on(domain, id))
            .try_for_each(|id| self.switch_callback(domain, id, true))
    }

    /// Keeps count of the calls that [`Self::shut_gate`] must wait for.
    pub fn prepare_gate(&self) {
        let names =
            (1..).map_while(|id| self.callback_name(layout::CUPTI_CB_DOMAIN_DRIVER_API, id));
        let guarded = names.map(|name| gate::guards(stem(name))).collect();
        SUBSCRIPTION.get().map(|subscription| subscription.guarded.set(guarded));
    }

    /// Holds the other threads back from the driver. `None` if a call of theirs does not end soon.
    pub fn shut_gate(&self) -> Option<ShutGate<'_>> {
        let subscription = SUBSCRIPTION.get()?;
        let domain = layout::CUPTI_CB_DOMAIN_DRIVER_API;
        let is_off = |id| !subscription.keeps_on(domain, id) && !calls::is_timed(id);
        let borrowed = (1..).zip(subscription.guarded.get()?).filter_map(|(id, &is_guarded)| {
            (is_guarded && is_off(id)).then(|| self.switch_callback(domain, id, true).ok())??;
            Some(id)
        });
        let shut = ShutGate { cupti: self, borrowed: borrowed.collect() };
        gate::shut().then_some(shut)
    }

    /// Those that the handler must hear of stay on.
    pub(crate) fn switch_callback(&self, domain: u32, id: u32, on: bool) -> Result<()> {
        let subscription = SUBSCRIPTION.get().ok_or_else(|| Error::other("no callbacks"))?;
        let on = u32::from(on || subscription.keeps_on(domain, id));
        let subscriber = subscription.subscriber as Handle;
        // SAFETY: the signature is CUPTI's, and the subscriber is the one it gave.
        unsafe {
            call!(self, cuptiEnableCallback(on => u32, subscriber => Handle, domain => u32, id => u32))
        }
    }
}

unsafe extern "C" fn dispatch(_: Handle, domain: u32, id: u32, data: *const c_void) {
    let Some(subscription) = SUBSCRIPTION.get() else { return };
    if domain == layout::CUPTI_CB_DOMAIN_RESOURCE {
        // SAFETY: of that domain, only the callbacks about modules are on.
        return drop(catch_unwind(|| unsafe { code::note(id, data) }));
    }
    // SAFETY: the other domains that are on are the driver and the runtime, and this is their data.
    let data: &CallbackData = unsafe { &*data.cast() };
    let is_beginning = data.callbackSite == layout::CUPTI_API_ENTER;
    let is_own = IS_HANDLING.replace(true);
    let _ = catch_unwind(AssertUnwindSafe(|| {
        let is_guarded = !is_own && subscription.guards(domain, id);
        if is_guarded && !is_beginning {
            gate::leave(id);
        }
        // The handler's own time is kept out of the call's.
        if !is_own && !is_beginning {
            calls::note(domain, id, data);
        }
        if let Some(function) = subscription.stem(domain, id) {
            (subscription.handler)(DriverCall { data, function });
        }
        if is_guarded && is_beginning {
            gate::enter(id);
        }
        if !is_own && is_beginning {
            calls::note(domain, id, data);
        }
    }));
    IS_HANDLING.set(is_own);
}
