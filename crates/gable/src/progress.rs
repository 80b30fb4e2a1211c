//! A progress line on stderr for work that turns out to be long.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

/// Work that ends sooner shows nothing.
const QUIET: Duration = Duration::from_millis(400);
const REFRESH: Duration = Duration::from_millis(100);
const STEPS: u64 = 1000;

/// Runs `work`. Meanwhile a terminal shows `label`, and a bar if `fraction` tells how far it is.
pub fn shown<T>(
    label: &str,
    fraction: Option<&(dyn Fn() -> f64 + Sync)>,
    work: impl FnOnce() -> T,
) -> T {
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let is_running_after =
                |wait| ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
            if !is_running_after(QUIET) {
                return;
            }
            let template = if fraction.is_some() {
                "{msg} {bar:30} {percent}%"
            } else {
                "{spinner} {msg} ({elapsed})"
            };
            let style = ProgressStyle::with_template(template)
                .unwrap_or_else(|_| ProgressStyle::default_bar());
            let bar = ProgressBar::new(STEPS).with_style(style).with_message(label.to_owned());
            while is_running_after(REFRESH) {
                bar.set_position(fraction.map_or(0, |fraction| (fraction() * STEPS as f64) as u64));
                bar.tick();
            }
            bar.finish_and_clear();
        });
        let result = work();
        drop(running);
        result
    })
}
