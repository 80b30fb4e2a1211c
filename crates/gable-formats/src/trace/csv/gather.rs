//! Gathering the CSV files of each process.

use std::collections::BTreeMap;

use gable_model::timeline::Identity;
use indexmap::IndexMap;

use super::files::CsvFile;
use super::read::CsvSource;

/// Makes a source of each process that the files of one run, with this `prefix`, hold.
pub fn sources(prefix: &str, files: Vec<CsvFile>) -> Vec<CsvSource> {
    let mut by_guid = IndexMap::<_, Vec<CsvFile>>::new();
    files.into_iter().for_each(|file| by_guid.entry(file.guid.clone()).or_default().push(file));
    let mut sources = Vec::new();
    for files in by_guid.into_values() {
        let (descriptions, events): (Vec<_>, Vec<_>) =
            files.into_iter().partition(CsvFile::is_description);
        let mut by_pid = BTreeMap::<_, Vec<CsvFile>>::new();
        events.into_iter().for_each(|file| by_pid.entry(file.pid).or_default().push(file));
        // Most files name no process. They are of the run's process if it has just one.
        if by_pid.len() == 2
            && let Some(unnamed) = by_pid.remove(&None)
        {
            by_pid.values_mut().for_each(|files| files.extend(unnamed.iter().cloned()));
        }
        if by_pid.is_empty() && !descriptions.iter().all(CsvFile::is_agents) {
            by_pid.insert(None, Vec::new());
        }
        for (pid, mut files) in by_pid {
            // By default the prefix is the pid, which is also the id of the first thread.
            let is_thread = |pid: &u32| files.iter().any(|file| file.first_thread == Some(*pid));
            let pid = pid.or(descriptions.iter().find_map(|file| file.pid));
            let pid = pid.or(prefix.parse().ok().filter(is_thread)).unwrap_or(0);
            files.extend(descriptions.iter().cloned());
            files.sort_by_key(|file| file.content);
            sources.push(CsvSource { identity: Identity { pid, ..Identity::default() }, files });
        }
    }
    sources
}
