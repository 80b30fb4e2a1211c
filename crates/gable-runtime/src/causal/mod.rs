//! A process's part in causal experiments, by the method of Curtsinger and Berger's Coz.
//!
//! A thread that is sampled in the selected code raises the delay that all threads owe, and counts
//! as having paid. The others pay by sleeping at their next sample, and before they wake a thread or
//! wait for one. A thread that has waited owes nothing, because the one that woke it has paid.

mod code;
mod timer;

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use gable_wire::causal::{BY_TIMER, Board, CAUSAL_SETTING};
use gable_wire::records::regions::Subject;
use gable_wire::{Recording, now_ns, without_cancellation};

use crate::host::{atexit, guard};
use crate::recorder::pthread_atfork;
use code::Code;

/// Less is left for later, since no sleep is that short.
const LEAST_SLEEP_NS: u64 = 20_000;

struct Shared {
    board: Board,
    code: Code,
    by_timer: bool,
}

static SHARED: OnceLock<Shared> = OnceLock::new();

struct Account {
    paid_ns: Cell<u64>,
    /// What it has slept too long, which counts towards later debts.
    surplus_ns: Cell<u64>,
    /// Its CPU time at its last sample.
    sampled_ns: Cell<u64>,
    is_waiting: Cell<bool>,
    /// Set while it pays, which a sample may interrupt.
    is_paying: Cell<bool>,
    /// How many parallel regions it leads. Outside those, an OpenMP worker waits.
    led: Cell<u32>,
    is_worker: Cell<bool>,
}

thread_local! {
    static ACCOUNT: Account = const {
        Account {
            paid_ns: Cell::new(0),
            surplus_ns: Cell::new(0),
            sampled_ns: Cell::new(0),
            is_waiting: Cell::new(false),
            is_paying: Cell::new(false),
            led: Cell::new(0),
            is_worker: Cell::new(false),
        }
    };
}

impl Account {
    fn pay(&self, board: &Board) {
        if self.is_paying.replace(true) {
            return;
        }
        let delay_ns = board.delay_ns().load(Relaxed);
        let owed_ns = delay_ns.saturating_sub(self.paid_ns.get());
        let sleep_ns = owed_ns.saturating_sub(self.surplus_ns.get());
        if sleep_ns == 0 || sleep_ns >= LEAST_SLEEP_NS {
            let mut slept_ns = 0;
            if sleep_ns > 0 {
                let start_ns = now_ns();
                without_cancellation(|| std::thread::sleep(Duration::from_nanos(sleep_ns)));
                slept_ns = now_ns() - start_ns;
            }
            self.surplus_ns.set((self.surplus_ns.get() + slept_ns).saturating_sub(owed_ns));
            self.paid_ns.update(|paid_ns| paid_ns + owed_ns);
        }
        self.is_paying.set(false);
    }

    fn begin_wait(&self, board: &Board) {
        self.pay(board);
        self.is_waiting.set(true);
    }

    fn end_wait(&self, board: &Board) {
        self.paid_ns.update(|paid_ns| paid_ns.max(board.delay_ns().load(Relaxed)));
        self.is_waiting.set(false);
    }
}

#[inline]
fn with_account(work: impl FnOnce(&Account, &'static Board)) {
    if let Some(shared) = SHARED.get() {
        ACCOUNT.with(|account| work(account, &shared.board));
    }
}

/// Makes the process take part, if it has code that the experiments are about.
pub(crate) fn start(recording: &Recording) {
    let Some(backend) = recording.setting(CAUSAL_SETTING) else { return };
    let Some(code) = Code::read(recording.directory()) else { return };
    let Ok(board) = Board::open(recording.directory()) else { return };
    SHARED.get_or_init(|| Shared { board, code, by_timer: backend == BY_TIMER });
    timer::install(on_sample, pay);
    begin_thread();
    pthread_atfork(None, None, Some(begin_thread));
    atexit(pay);
}

extern "C" fn begin_thread() {
    with_account(|account, board| {
        account.end_wait(board);
        account.sampled_ns.set(timer::cpu_time_ns());
    });
    SHARED.get().inspect(|shared| timer::start(shared.by_timer));
}

extern "C" fn pay() {
    with_account(Account::pay);
}

fn on_sample() {
    let Some(Shared { board, code, .. }) = SHARED.get() else { return };
    ACCOUNT.with(|account| {
        let cpu_ns = timer::cpu_time_ns();
        let ran_ns = cpu_ns.saturating_sub(account.sampled_ns.replace(cpu_ns));
        if account.is_waiting.get() || account.is_paying.get() {
            return;
        }
        let (selected, percent) = board.selected();
        let (innermost, is_selected) = code.search_stack(selected);
        if let Some(candidate) = innermost {
            board.latest().store(candidate + 1, Relaxed);
            board.samples(candidate).map(|samples| samples.fetch_add(1, Relaxed));
        }
        if is_selected {
            board.selected_samples().fetch_add(1, Relaxed);
            // Threads that run it at the same time need not pause for each other.
            account.paid_ns.update(|paid_ns| paid_ns + ran_ns * percent / 100);
            board.delay_ns().fetch_max(account.paid_ns.get(), Relaxed);
        }
        account.pay(board);
    });
}

/// The function and argument to start a thread with, in place of these.
pub(crate) fn adopt(function: usize, argument: usize) -> (usize, usize) {
    type Start = unsafe extern "C-unwind" fn(usize) -> usize;
    unsafe extern "C-unwind" fn run(given: *mut (usize, usize)) -> usize {
        // SAFETY: `adopt` made it for this thread alone.
        let (function, argument) = *unsafe { Box::from_raw(given) };
        guard((), || begin_thread());
        // SAFETY: this is the call that the C library would have made.
        unsafe { std::mem::transmute::<usize, Start>(function)(argument) }
    }
    match SHARED.get() {
        Some(_) => {
            (run as *const () as usize, Box::into_raw(Box::new((function, argument))) as usize)
        }
        None => (function, argument),
    }
}

fn is_wait(subject: Subject) -> bool {
    use Subject::{Barrier, Join, Mpi, TeamBarrier, TeamEnd};
    matches!(subject, Join | Barrier | Mpi | TeamBarrier | TeamEnd)
        || Subject::LOCKS.contains(&subject)
}

/// The thread is about to do its part in a parallel region that another leads.
pub(crate) fn join_team() {
    with_account(|account, board| {
        account.is_worker.set(true);
        account.end_wait(board);
    });
}

/// A region begins.
#[inline]
pub(crate) fn enter(subject: Subject) {
    with_account(|account, board| match subject {
        Subject::OpenMp if account.is_worker.replace(false) => {}
        Subject::OpenMp => {
            account.led.update(|led| led + 1);
            account.pay(board);
        }
        _ if is_wait(subject) => account.begin_wait(board),
        _ => account.pay(board),
    });
}

/// It ends.
#[inline]
pub(crate) fn leave(subject: Subject) {
    with_account(|account, board| match subject {
        Subject::OpenMp if account.led.get() == 0 => account.begin_wait(board),
        Subject::OpenMp => account.led.update(|led| led - 1),
        _ if is_wait(subject) => account.end_wait(board),
        _ => {}
    });
}

/// What the program tells of its progress.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    Visit,
    Arrival,
    Departure,
}

pub(crate) fn note(progress: Progress, name: &[u8]) {
    with_account(|account, board| {
        let Some(point) = board.point(name) else { return board.overflow().store(1, Relaxed) };
        account.pay(board);
        if progress != Progress::Arrival {
            let paused_ns = account.paid_ns.get() + account.surplus_ns.get();
            point.passed_ns().store(now_ns().saturating_sub(paused_ns), SeqCst);
        }
        let count = match progress {
            Progress::Visit => point.visits(),
            Progress::Arrival => point.arrivals(),
            Progress::Departure => point.departures(),
        };
        count.fetch_add(1, SeqCst);
    });
}
