//! The threads of a process in Chrome's JSON.

use indexmap::IndexSet;

use super::records::Record;
use crate::trace::foreign::builder::Builder;

/// Threads that have a name in place of a number are counted down from here.
const FIRST_NAMED_THREAD: u32 = i32::MAX as u32;

/// The numbers and the names of a process's threads.
#[derive(Default)]
pub struct Threads(IndexSet<String>);

impl Threads {
    pub fn of(&mut self, record: &Record<'_>, builder: &mut Builder<'_>) -> u32 {
        let names = &mut builder.process.thread_names;
        let thread = record.tid.number().or(record.tid.json().map_or(Some(0), |_| None));
        let thread = thread.unwrap_or_else(|| {
            let (place, is_new) = self.0.insert_full(record.tid.text().into_owned());
            let thread = FIRST_NAMED_THREAD.saturating_sub(place as u32);
            names.extend(is_new.then(|| (thread, record.tid.text().into_owned())));
            thread
        });
        if record.phase.json() == Some("\"M\"") && record.name.text() == "thread_name" {
            // PyTorch's are such as `thread 42 (pt_autograd_0)`.
            let name = record.args.get("name").text();
            let inner = name
                .strip_prefix("thread ")
                .and_then(|it| it.split_once(" (")?.1.strip_suffix(')'));
            names.insert(thread, inner.unwrap_or(&name).to_owned());
        }
        thread
    }
}
