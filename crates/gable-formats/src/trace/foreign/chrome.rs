//! Chrome's JSON format for traces.

mod kineto;
mod plain;
mod records;
mod text;
mod threads;

use std::path::Path;

use gable_model::timeline::Identity;
use indexmap::IndexMap;

use super::builder::Halt;
use super::source::{Foreign, MOST_PROCESSES};
use crate::trace::TraceError;
use kineto::{Kind, Kineto};
use plain::Plain;
use records::Description;
use text::Text;

/// The number after `rank` in a file's name.
fn rank_in_name(path: &Path) -> Option<u32> {
    let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
    let after = name.split_once("rank")?.1.trim_start_matches(['-', '_', '=', '.']);
    after.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

pub fn open(path: &Path) -> Result<Vec<Foreign>, TraceError> {
    let text = Text::open(path).map_err(|cause| TraceError::read(path, cause))?;
    let text = text.ok_or_else(|| TraceError::unknown_format(path))?;
    let head = Description::of(&text.head);
    // Kineto has the job before the events, but a script that edits a trace may not.
    let is_described = head.schema_version.is_some();
    let mut host_pid = None;
    let mut is_kineto = is_described;
    // With the name of each, and whether it has events.
    let mut processes = IndexMap::<String, (Option<String>, bool)>::new();
    let tail = text.events(&mut |record| {
        let Ok(record) = record else { return Ok(true) };
        let kind = Kind::of(&record.category.text());
        let is_of_pytorch = record.args.correlation.json().is_some()
            || matches!(&*record.category.text(), "cpu_op" | "user_annotation" | "python_function");
        is_kineto |= kind.is_some() && is_of_pytorch;
        host_pid = host_pid.or(record.pid.number().filter(|_| kind.is_some_and(Kind::is_of_host)));
        let phase = record.phase.text();
        if !is_kineto && !phase.is_empty() {
            let (name, has_events) = processes.entry(record.pid.text().into_owned()).or_default();
            *has_events |= phase != "M";
            if phase == "M" && record.name.text() == "process_name" {
                *name = Some(record.args.get("name").text().into_owned());
            }
        }
        Ok(!(is_described && host_pid.is_some()) && processes.len() <= 2 * MOST_PROCESSES)
    });
    if is_kineto {
        let description = head.or(Description::of(tail.as_deref().unwrap_or_default()));
        let number = |key: &str| {
            description.distributed_info[key].as_u64().and_then(|it| it.try_into().ok())
        };
        let identity = Identity {
            pid: host_pid.unwrap_or(0),
            rank: number("rank").or_else(|| rank_in_name(path)),
            job_size: number("world_size"),
            epoch_ns: description.base_time_nanoseconds,
            hostname: description.host_name.unwrap_or_default(),
            command: vec!["python".to_owned()],
            ..Identity::default()
        };
        return Foreign::all(path, vec![identity], Kineto { path: path.to_owned() });
    }
    processes.retain(|_, (_, has_events)| *has_events);
    match tail {
        Err(Halt::Damage(cause)) if processes.is_empty() => {
            return Err(TraceError::read(path, cause));
        }
        _ if processes.is_empty() => return Err(TraceError::unknown_format(path)),
        _ => {}
    }
    let identity = |(pid, (name, _)): (&String, &(Option<String>, bool))| {
        let number = pid.parse().ok();
        let unnumbered = || (number.is_none() && !pid.is_empty()).then(|| pid.clone());
        let command = Vec::from_iter(name.clone().or_else(unnumbered));
        Identity { pid: number.unwrap_or(0), command, ..Identity::default() }
    };
    let identities = processes.iter().map(identity).collect();
    Foreign::all(
        path,
        identities,
        Plain { path: path.to_owned(), pids: processes.into_keys().collect() },
    )
}
