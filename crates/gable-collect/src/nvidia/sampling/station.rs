//! Samples one GPU while the program runs, and lends its counters to the runtime.
//!
//! Decoding a sample takes ten times as long as taking it, or more. So samples come in short windows:
//! one for each new kernel, and others that lie ever further apart.

use std::io::{ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use gable_cupti::metrics::Schedule;
use gable_cupti::nvml::Monitor;
use gable_cupti::sampler::{Sample, Sampler, Trigger};
use gable_cupti::{Cupti, Error};
use gable_model::{Warning, WarningCode};
use gable_wire::records::sampling::SensorValue;
use gable_wire::records::{CounterWindow, Wish};
use gable_wire::{ProcessImage, Recording, StreamWriter, now_ns};

use super::signals::{self, SIGNALS, SWITCHES};
use super::window::Window;
use crate::nvidia::machine::Gpu;
use crate::nvidia::questions::Asked;

/// The time between the samples of a window, and how many it has.
#[derive(Clone, Copy)]
struct Shape(Duration, u32);

const USUAL: Shape = Shape(Duration::from_micros(20), 512);
const FOR_GRAPH: Shape = Shape(USUAL.0, 1024);
/// Short samples tell short kernels apart. They see less of the run, and take a new sampler.
const FINE: Shape = Shape(Wish::FINE_INTERVAL, Wish::FINE_SAMPLES);
/// For the tracks alone.
const BRIEF: Shape = Shape(USUAL.0, 48);

/// The pause between windows is this part of the run so far, up to [`LONGEST_PAUSE`].
const PAUSE_DIVISOR: u32 = 32;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// With this many processors, decoding rests for as long as it worked. With fewer, it rests longer.
const SPARE_PROCESSORS: u32 = 4;
/// How long the counters are left to others, once the GPU is seen to be shared.
const COURTESY: Duration = Duration::from_secs(1);
const SENSOR_INTERVAL: Duration = Duration::from_millis(100);
const SENSOR_DIVISOR: u32 = 1000;
const LOAN_CHECK_INTERVAL: Duration = Duration::from_millis(10);

/// The runtime numbers an image's streams up from 0, and the sampler of stacks down from the top.
const FIRST_STREAM: u64 = 1 << 63;

/// Why a GPU has fewer samples than it might.
#[derive(Default)]
pub(in crate::nvidia) struct Losses {
    pub overflow: Option<Warning>,
    pub refusal: Option<Error>,
}

pub(in crate::nvidia) struct Station<'a> {
    gpu: &'a Gpu,
    signals: Vec<usize>,
    schedule: &'a Schedule<'a>,
    sampler: Option<Sampler<'a>>,
    questions: Receiver<Asked>,
    stream: StreamWriter<'a>,
    loans: Vec<UnixStream>,
    start: Instant,
    next_window: Instant,
    /// Whether the program has said that it records no kernels now.
    is_resting: bool,
    windows: u32,
    overflows: u32,
    refusal: Option<Error>,
}

impl<'a> Station<'a> {
    /// Serves `gpu` from the first question about it, until nobody can ask any more.
    pub fn serve(
        cupti: &Cupti,
        gpu: &Gpu,
        recording: &Recording,
        questions: Receiver<Asked>,
    ) -> Result<Losses, Error> {
        let chosen = cupti.chip_name(gpu.ordinal).and_then(|chip| signals::choose(cupti, &chip));
        let Ok(first) = questions.recv() else { return Ok(Losses::default()) };
        let (signals, schedule) = chosen?;
        let image = ProcessImage { pid: first.question.pid, start_ns: first.question.start_ns };
        let stream = StreamWriter::create(recording, image, FIRST_STREAM + u64::from(gpu.ordinal));
        let stream = stream.map_err(|cause| Error { code: 0, message: cause.to_string() })?;
        let start = Instant::now();
        let station = Station {
            gpu,
            signals,
            schedule: &schedule,
            sampler: None,
            questions,
            stream,
            loans: Vec::new(),
            start,
            next_window: start,
            is_resting: false,
            windows: 0,
            overflows: 0,
            refusal: None,
        };
        Ok(station.run(first))
    }

    fn run(mut self, first: Asked) -> Losses {
        let mut pending = self.take(first);
        let monitor = Monitor::open(self.gpu.uuid).ok();
        let mut next_reading = Instant::now();
        loop {
            if let Some(monitor) = monitor.as_ref().filter(|_| next_reading <= Instant::now()) {
                self.write_tracks(now_ns(), monitor.read());
                let pause = SENSOR_INTERVAL.max(self.start.elapsed() / SENSOR_DIVISOR);
                next_reading = Instant::now() + pause;
            }
            let wait = match self.is_lent() {
                true => LOAN_CHECK_INTERVAL,
                false => self.next_window.saturating_duration_since(Instant::now()),
            };
            let next = || self.questions.recv_timeout(wait.min(SENSOR_INTERVAL));
            pending = match pending.map_or_else(next, Ok) {
                Ok(asked) => self.take(asked),
                Err(RecvTimeoutError::Timeout) if self.next_window <= Instant::now() => {
                    self.sample(if self.is_resting { BRIEF } else { USUAL }, None)
                }
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return self.finish(),
            };
        }
    }

    /// Gives a question that came meanwhile, and is still to be taken.
    fn take(&mut self, asked: Asked) -> Option<Asked> {
        self.is_resting = asked.question.wish == Wish::Rest;
        match asked.question.wish {
            Wish::Rest => {}
            Wish::Borrow => {
                self.sampler = None;
                asked.answer(true);
                self.loans.extend(asked.socket.set_nonblocking(true).map(|()| asked.socket));
            }
            _ => return self.sample(shape_for(&asked), Some(asked)),
        }
        None
    }

    fn is_lent(&mut self) -> bool {
        let is_open = |mut socket: &UnixStream| {
            socket.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        };
        self.loans.retain(is_open);
        !self.loans.is_empty()
    }

    /// Takes one window. Gives a question that came meanwhile, and is still to be taken.
    fn sample(&mut self, shape: Shape, asked: Option<Asked>) -> Option<Asked> {
        if self.is_lent() {
            return None;
        }
        let mut pending = None;
        let began = Instant::now();
        let taken = self.take_window(shape, asked, &mut pending);
        self.windows += 1;
        let processors = std::thread::available_parallelism().map_or(1, |count| count.get() as u32);
        let rest = began.elapsed() * SPARE_PROCESSORS / processors;
        let mut pause = (self.start.elapsed() / PAUSE_DIVISOR).min(LONGEST_PAUSE).max(rest);
        let is_alone = match taken {
            Ok(Some(samples)) => self.save(shape, &samples),
            Ok(None) => {
                self.overflows += 1;
                self.sampler = None;
                true
            }
            Err(error) => {
                self.refusal = Some(error);
                false
            }
        };
        if !is_alone {
            self.sampler = None;
            pause = pause.max(COURTESY);
        }
        self.next_window = Instant::now() + pause;
        pending
    }

    fn take_window(
        &mut self,
        Shape(interval, count): Shape,
        asked: Option<Asked>,
        pending: &mut Option<Asked>,
    ) -> Result<Option<Vec<Sample>>, Error> {
        let trigger = match &*self.gpu.device.arch {
            "sm_75" | "sm_80" => Trigger::Cycles,
            _ => Trigger::Time,
        };
        self.sampler.take_if(|sampler| sampler.interval() != interval);
        let sampler = match &mut self.sampler {
            Some(sampler) => sampler,
            none => none.insert(Sampler::new(self.schedule, self.gpu.ordinal, trigger, interval)?),
        };
        sampler.start()?;
        let start = Instant::now();
        asked.inspect(|asked| asked.answer(true));
        let length = interval * count;
        while pending.is_none() {
            match self.questions.recv_timeout(length.saturating_sub(start.elapsed())) {
                // The program has let the GPU come to rest for these.
                Ok(asked) if matches!(asked.question.wish, Wish::Borrow | Wish::SampleFinely) => {
                    *pending = Some(asked);
                }
                Ok(asked) if asked.question.wish == Wish::Rest => self.is_resting = true,
                Ok(asked) => {
                    self.is_resting = false;
                    let Shape(interval, count) = shape_for(&asked);
                    match start.elapsed() + interval * count / 2 < length {
                        true => asked.answer(true),
                        // The window is cut short for nobody.
                        false => {
                            std::thread::sleep(length.saturating_sub(start.elapsed()));
                            *pending = Some(asked);
                        }
                    }
                }
                Err(_) => break,
            }
        }
        let taken = start.elapsed().div_duration_f64(interval) as u32;
        sampler.stop(count.min(taken + count / 8))
    }

    /// Gives whether the program seems to have had the GPU to itself.
    fn save(&mut self, Shape(interval, _): Shape, samples: &[Sample]) -> bool {
        let names = self.signals.iter().map(|&signal| SIGNALS[signal].name.to_owned());
        let mut record =
            CounterWindow { gpu: self.gpu.uuid, signals: names.collect(), ..Default::default() };
        // The first has all that happened since the last window, in counters that may have wrapped.
        for &Sample { span_ns: [start_ns, end_ns], ref values } in samples.iter().skip(1) {
            let duration_ns = end_ns.saturating_sub(start_ns);
            if (1..=10 * interval.as_nanos() as u64).contains(&duration_ns) {
                let scales = self.signals.iter().map(|&signal| SIGNALS[signal].scale);
                let rates = scales.zip(values).map(|(scale, &it)| scale.rate(it, duration_ns));
                record.spans_ns.push([start_ns, end_ns]);
                record.rates.extend(rates.map(|rate| rate as f32));
            }
        }
        let Some(window) = Window::read(&record) else { return true };
        self.stream.write(&record);
        self.write_tracks(window.start_ns(), window.tracks());
        // One is the program's own context coming in.
        window.samples.iter().filter(|sample| sample.rates[SWITCHES] > 0.0).count() < 2
            || self.windows <= 1
    }

    fn write_tracks(&mut self, time_ns: u64, readings: Vec<(&str, &str, f64)>) {
        for (name, unit, value) in readings {
            let name = self.stream.intern(format!("GPU {} {name}", self.gpu.ordinal).as_bytes());
            let unit = self.stream.intern(unit.as_bytes());
            let thousandths = (value * 1e3).round() as u64;
            self.stream.write(&SensorValue { time_ns, name, unit, thousandths });
        }
    }

    fn finish(self) -> Losses {
        let Self { gpu, overflows, windows, refusal, .. } = self;
        let message = format!(
            "the buffer of GPU {}'s counter samples was full in {overflows} of {windows} windows, \
             which are lost; gable was kept from reading it, as on a machine with no idle processor",
            gpu.ordinal
        );
        let overflow = (overflows > 0).then(|| Warning::of(WarningCode::LostRecords, message));
        Losses { overflow, refusal }
    }
}

fn shape_for(asked: &Asked) -> Shape {
    match asked.question.wish {
        Wish::SampleGraph => FOR_GRAPH,
        Wish::SampleFinely => FINE,
        _ => USUAL,
    }
}
