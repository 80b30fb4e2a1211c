//! The loop that gathers samples while the program runs.

use std::collections::BTreeMap;
use std::io::{PipeReader, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::mpsc::Sender;
use std::time::Duration;

use gable_binary::Registers;
use gable_wire::{Recording, now_ns};
use rustix::event::{PollFd, PollFlags, poll};

use super::perf::{DRAIN_INTERVAL_NS, Events, Record};
use super::polling::{Poller, Search};
use super::proc;
use super::processes::{Process, Shared};
use super::settings::{Clock, Root, Settings};
use super::streams::{Message, StackStep};
use crate::launch::Program;

/// Less time in the kernel than this is not worth a note.
const NOTABLE_SYSTEM_TICKS: u64 = 10;

pub struct Collector<'a> {
    settings: &'a Settings,
    root: Root,
    recording: &'a Recording,
    events: Option<Events>,
    send: Sender<Vec<Message>>,
    shared: Shared,
    processes: BTreeMap<u32, Process>,
    /// The last program of the launcher's child, once that has ended.
    ended_root: Option<Process>,
    poller: Poller,
    start_ns: u64,
    misses_kernel: bool,
    lost: u64,
}

impl<'a> Collector<'a> {
    pub fn new(
        settings: &'a Settings,
        root: Root,
        recording: &'a Recording,
        events: Option<Events>,
        send: Sender<Vec<Message>>,
    ) -> Self {
        Self {
            settings,
            root,
            recording,
            send,
            shared: Shared::new(settings),
            processes: BTreeMap::new(),
            ended_root: None,
            poller: Poller {
                samples_running: settings.stacks && events.is_none(),
                samples_waiting: settings.stacks && settings.clock == Clock::Wall,
                samples_python_waits: settings.stacks && settings.python_waits,
                root_pid: None,
            },
            start_ns: now_ns(),
            misses_kernel: events.as_ref().is_some_and(|events| !events.sees_kernel),
            lost: 0,
            events,
        }
    }

    /// Samples until `ended` gives the id of the program, or closes because there was none.
    pub fn run(mut self, mut ended: PipeReader, program: &Program, notes: Vec<String>) {
        let mut search = self.events.is_none().then(|| Search::new(self.root));
        let polls = self.poller.samples_running || self.poller.samples_waiting;
        let mut poll_ns = if polls { 0 } else { u64::MAX };
        let mut last_spent_ns = 0;
        let mut usage_ns = 0;
        let mut is_last = false;
        loop {
            self.drain();
            if let Some(search) = &mut search {
                let gone = search.update(&mut self.processes, &mut self.shared);
                gone.into_iter().for_each(|process| self.retire(process));
            }
            if is_last {
                break;
            }
            let time_ns = now_ns();
            if poll_ns == u64::MAX && self.poller.samples_python_waits && self.has_python() {
                poll_ns = time_ns;
            }
            if time_ns >= poll_ns {
                self.poll();
                // With many threads, the rate falls before a whole processor is taken.
                let period_ns = u64::from(self.shared.period_ns);
                let spent_ns = now_ns() - time_ns;
                // One slow round, as that which reads a program's tables, must not cost the next seconds.
                let usual_ns = spent_ns.min(std::mem::replace(&mut last_spent_ns, spent_ns));
                let gap_ns = (usual_ns as f64 / self.settings.timer_share) as u64;
                poll_ns = time_ns + period_ns.max(gap_ns + spent_ns.min(period_ns) / 2);
            }
            if time_ns >= usage_ns {
                self.read_usage(time_ns);
                let interval = self.settings.usage_interval.unwrap_or(Duration::from_secs(1));
                usage_ns = time_ns.saturating_add(interval.as_nanos() as u64);
            }
            self.flush();
            is_last = self.wait(&ended, poll_ns.min(usage_ns).min(time_ns + DRAIN_INTERVAL_NS));
        }
        let mut pid = [0; 4];
        if ended.read_exact(&mut pid).is_ok() {
            self.finish(u32::from_ne_bytes(pid), program, notes);
        }
    }

    /// Waits until a time, and tells whether the program has ended. Python's frames must be read at
    /// once, so it wakes at each sample, except on processors that run the threads of a library.
    fn wait(&self, ended: &PipeReader, until_ns: u64) -> bool {
        let events = self.events.iter().filter(|events| self.has_python() || !events.can_wait);
        let is_stranger = |(pid, tid)| {
            self.processes.get(&pid).is_some_and(|at| tid != pid && !at.python.has_frames(tid))
        };
        let rings = events.flat_map(|events| {
            let rings = events.descriptors();
            rings.filter(|(_, last)| !events.can_wait || !last.is_some_and(is_stranger))
        });
        let rings = rings.map(|(descriptor, _)| descriptor);
        let watch = |descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN);
        let mut watched: Vec<_> = [ended.as_fd()].into_iter().chain(rings).map(watch).collect();
        let timeout = Duration::from_nanos(until_ns.saturating_sub(now_ns())).try_into().ok();
        // An interruption only makes the next round early.
        let _ = poll(&mut watched, timeout.as_ref());
        if watched[1..].iter().any(|ring| ring.revents().contains(PollFlags::HUP)) {
            let _ = poll(&mut watched[..1], timeout.as_ref());
        }
        !watched[0].revents().is_empty()
    }

    fn has_python(&self) -> bool {
        self.processes.values().any(|process| process.python.is_running())
    }

    fn flush(&mut self) {
        if !self.shared.outbox.is_empty() {
            // This fails only if the writer has panicked, which its scope reports.
            let _ = self.send.send(std::mem::take(&mut self.shared.outbox));
        }
    }

    fn is_sampling(&self, time_ns: u64) -> bool {
        let elapsed = Duration::from_nanos(time_ns.saturating_sub(self.start_ns));
        let sampled = elapsed.checked_sub(self.settings.delay);
        sampled.is_some_and(|sampled| self.settings.duration.is_none_or(|most| sampled < most))
            && !self.recording.is_suspended()
    }

    fn drain(&mut self) {
        let mut events = self.events.take();
        let lost = self.lost;
        if let Some(events) = &mut events {
            events.drain(|time_ns, record| self.read(time_ns, record));
        }
        self.events = events;
        // The lost records may have told of new libraries.
        for process in self.processes.values_mut().filter(|_| self.lost > lost) {
            process.read_maps(now_ns(), &mut self.shared.modules);
        }
    }

    fn read(&mut self, time_ns: u64, record: Record<'_>) {
        match record {
            Record::Sample { pid, tid, in_kernel, state } if self.is_sampling(time_ns) => {
                self.sample((pid, tid), time_ns, in_kernel, state);
            }
            Record::Sample { .. } => {}
            Record::Mapped { pid, mapping } => {
                if let Some(process) = self.processes.get_mut(&pid) {
                    process.space.map(&mapping, &mut self.shared.modules);
                }
            }
            Record::Named { pid, tid, name, by_exec } => {
                if by_exec {
                    self.exec(pid, time_ns, name);
                }
                if let Some(process) = self.processes.get_mut(&pid) {
                    let thread = process.threads.entry(tid).or_default();
                    thread.rename(String::from_utf8_lossy(name).into_owned());
                }
            }
            Record::Started { pid, tid, parent_pid, parent_tid } => {
                self.start((pid, tid), (parent_pid, parent_tid), time_ns);
            }
            Record::Ended { pid, tid } => {
                let is_over = |process: &mut Process| {
                    process.threads.remove(&tid);
                    process.threads.is_empty()
                };
                let over = self.processes.extract_if(pid..=pid, |_, at| is_over(at)).next();
                over.into_iter().for_each(|(_, process)| self.retire(process));
            }
            Record::Lost { records } => self.lost += records,
        }
    }

    fn sample(
        &mut self,
        (pid, tid): (u32, u32),
        time_ns: u64,
        in_kernel: bool,
        state: Option<(Registers, &[u8])>,
    ) {
        let shared = &mut self.shared;
        // Its beginning was among some lost records.
        if !self.processes.contains_key(&pid) && self.lost > 0 {
            self.processes
                .extend(Process::found(pid, time_ns, &mut shared.modules).map(|at| (pid, at)));
        }
        let Some(process) = self.processes.get_mut(&pid) else { return };
        if !process.is_chosen(tid, shared) {
            return;
        }
        let own = state.and_then(|(registers, stack)| {
            process.unwind((tid, time_ns), registers, stack, shared)
        });
        process.threads.entry(tid).or_default().ran_at = own;
        let stack = match own {
            _ if in_kernel => process.extend(own, StackStep::Kernel, shared),
            Some(stack) => stack,
            None => process.extend(None, StackStep::Unknown, shared),
        };
        process.sample(tid, time_ns, stack, false, shared);
    }

    fn start(
        &mut self,
        (pid, tid): (u32, u32),
        (parent_pid, parent_tid): (u32, u32),
        time_ns: u64,
    ) {
        let Some(parent) = self.processes.get(&parent_pid) else { return };
        let name = parent.threads.get(&parent_tid).map(|thread| thread.name().to_owned());
        if pid != parent_pid {
            let command = parent.description.command.clone();
            let mut child = Process::new(pid, time_ns, parent_pid, command);
            child.space = parent.space.clone();
            self.processes.insert(pid, child).into_iter().for_each(|old| self.retire(old));
        }
        if let Some(process) = self.processes.get_mut(&pid) {
            process.threads.entry(tid).or_default().rename(name.unwrap_or_default());
            process.number(tid);
        }
    }

    fn exec(&mut self, pid: u32, time_ns: u64, name: &[u8]) {
        let command = proc::command(pid).unwrap_or_else(|| vec![name.to_vec()]);
        let mut process = Process::new(pid, time_ns, std::process::id(), command);
        if let Some(old) = self.processes.remove(&pid) {
            process.description.parent_pid = old.description.parent_pid;
            process.description.birth = old.description.birth;
            self.retire(old);
        }
        self.processes.insert(pid, process);
    }

    fn poll(&mut self) {
        let is_sampling = self.is_sampling(now_ns());
        let root = self
            .processes
            .values()
            .find(|process| is_root(Root::Child, process) && self.root == Root::Child);
        self.poller.root_pid = self.poller.root_pid.or(root.map(Process::pid));
        for process in self.processes.values_mut() {
            if !is_sampling {
                process.threads.values_mut().for_each(|thread| thread.polled = None);
            } else if let Some(refusal) = self.poller.poll(process, &mut self.shared) {
                let text = format!(
                    "the timer could not look at its threads ({refusal}), so samples are missing; \
                     it needs the right to trace a child with ptrace, and no debugger attached"
                );
                process.send(Message::Note { pid: process.pid(), text }, &mut self.shared);
            }
        }
    }

    fn read_usage(&mut self, time_ns: u64) {
        let is_wanted = self.settings.usage_interval.is_some() && self.is_sampling(time_ns);
        for process in self.processes.values_mut() {
            // A shell that only waits for its children would be a file with nothing else in it.
            let matters =
                process.is_recorded || is_root(self.root, process) || !self.settings.stacks;
            if let Some(usage) =
                process.usage(time_ns).filter(|_| is_wanted && self.settings.usage && matters)
            {
                process.send(Message::Usage { pid: process.pid(), usage }, &mut self.shared);
            }
        }
        if let Some(root) =
            self.processes.values_mut().find(|at| is_wanted && is_root(self.root, at))
        {
            let readings = self.settings.sensors.read();
            if !readings.is_empty() {
                root.send(
                    Message::Sensors { pid: root.pid(), time_ns, readings },
                    &mut self.shared,
                );
            }
        }
    }

    fn retire(&mut self, mut process: Process) {
        let pid = process.pid();
        let (user, system) = process.ticks;
        if self.misses_kernel && system >= NOTABLE_SYSTEM_TICKS && system * 9 >= user {
            let text = format!(
                "about {}% of its processor time was in the kernel, and has no samples; \
                 `sysctl kernel.perf_event_paranoid=1` or --sample-method timer includes that time",
                system * 100 / (user + system)
            );
            process.send(Message::Note { pid, text }, &mut self.shared);
        }
        if std::mem::take(&mut process.is_recorded) {
            self.shared.outbox.push(Message::End { pid });
        }
        if is_root(self.root, &process) {
            self.ended_root = Some(process);
        }
    }

    fn finish(mut self, pid: u32, program: &Program, mut notes: Vec<String>) {
        std::mem::take(&mut self.processes).into_values().for_each(|process| self.retire(process));
        if self.lost > 0 {
            self.recording.count_lost(self.lost);
            notes.push(format!(
                "{} samples came faster than they could be unwound; lower --freq, or raise \
                 `ulimit -l` for larger buffers",
                self.lost
            ));
        }
        let words = program.words().iter().map(|word| word.as_bytes().to_vec()).collect();
        let unseen = || Process::new(pid, self.start_ns, std::process::id(), words);
        let mut root = self.ended_root.take().unwrap_or_else(unseen);
        notes.into_iter().for_each(|text| root.send(Message::Note { pid, text }, &mut self.shared));
        self.flush();
    }
}

fn is_root(root: Root, process: &Process) -> bool {
    root.is(process.pid(), process.description.parent_pid)
}
