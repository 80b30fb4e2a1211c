//! The files of each process and of all together, under timemory's names.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use gable_collect::trace::Keys;
use gable_formats::trace::timemory::{Layout, MAX_SEPARATE_CALLS, Profile};
use gable_formats::trace::{self, WriteOptions};
use gable_model::Warning;
use gable_model::timeline::{Identity, Source};
use gable_wire::job;
use serde_json::json;

use super::output::{METADATA, Output};
use crate::files;
use crate::progress::{Progress, Update};

/// Writes the output of one run.
pub(super) struct Files<'a> {
    output: &'a Output,
    keys: Keys,
    overwrite: bool,
    written: BTreeSet<PathBuf>,
    progress: &'a Progress,
}

/// A process, and what follows the stem of each of its files.
struct Owner<'a> {
    identity: &'a Identity,
    suffix: String,
    /// Whether it stands for all processes.
    shared: bool,
}

impl<'a> Files<'a> {
    pub fn new(
        output: &'a Output,
        command: &[OsString],
        overwrite: bool,
        progress: &'a Progress,
    ) -> Self {
        Self { output, keys: Keys::new(command), overwrite, written: BTreeSet::new(), progress }
    }

    pub fn directory(&self, process: &Identity) -> PathBuf {
        self.keys.expand(&self.output.directory, process)
    }

    /// The part of the directory that all ranks of a job have.
    pub fn home_of_job(&self) -> PathBuf {
        let [one, other] = [1, 2].map(|id| Identity {
            pid: id,
            parent_pid: Some(id),
            rank: Some(id),
            ..Identity::default()
        });
        self.keys.shared_part(&self.output.undated, [&one, &other])
    }

    /// Writes what each process has for itself. `raw` is the recording, and `known` the warnings
    /// that have been shown.
    pub fn write_each(
        &mut self,
        sources: &[&dyn Source],
        raw: &Path,
        known: &[Warning],
    ) -> anyhow::Result<()> {
        sources.iter().try_for_each(|&source| self.write_process(source, raw, known))
    }

    /// Writes what all processes share, where the first would.
    pub fn write_shared(&mut self, sources: &[&dyn Source], raw: &Path) -> anyhow::Result<()> {
        let Some(first) = sources.first() else { return Ok(()) };
        let owner = self.owner(first.identity(), true);
        let mut profile = Profile::new(&self.output.layout);
        if !self.output.profiles(true).is_empty() {
            let add = || sources.iter().try_for_each(|source| profile.add(&source.ordered()?));
            self.progress.during("Reading all processes", add).map_err(|error| anyhow!(error))?;
        }
        self.write_profiles(&owner, &profile)?;
        self.write_timelines(&owner, sources, raw)
    }

    /// How many files have been written.
    pub fn count(&self) -> usize {
        self.written.len()
    }

    fn path(&self, owner: &Owner<'_>, name: &str) -> PathBuf {
        let name = Path::new(name);
        let mut file = name.with_extension("").into_os_string();
        file.push(&owner.suffix);
        name.extension().inspect(|extension| file.extend([".".as_ref(), *extension]));
        let mut whole = OsString::from(if name.is_absolute() { "" } else { &self.output.prefix });
        whole.push(file);
        self.directory(owner.identity).join(self.keys.expand(whole.as_ref(), owner.identity))
    }

    /// Where a name is taken, all the files of the process add its id.
    fn owner<'b>(&self, identity: &'b Identity, shared: bool) -> Owner<'b> {
        let has_peers = identity.rank.is_some() && job::size() != Some(1);
        let has_id = (self.output.use_pid || has_peers) && !shared;
        let id = has_id.then_some(identity.rank.unwrap_or(identity.pid));
        let suffix = id.map(|id| format!("-{id}")).unwrap_or_default();
        let mut owner = Owner { identity, suffix, shared };
        let names = self.output.names(shared);
        loop {
            let paths: Vec<_> = names.iter().map(|name| self.path(&owner, name)).collect();
            if !paths.iter().any(|path| self.written.contains(path)) {
                let Some(old) = paths.iter().find(|path| path.exists() && !self.overwrite) else {
                    return owner;
                };
                let old = old.display();
                let pid = identity.pid;
                self.progress.warn_that(format!(
                    "{old} is from an earlier run and is kept, so the names of the new files end \
                     in -{pid}; rocprof-sys-run --overwrite would replace it"
                ));
            }
            owner.suffix += &format!("-{}", identity.pid);
        }
    }

    fn write_process(
        &mut self,
        source: &dyn Source,
        raw: &Path,
        known: &[Warning],
    ) -> anyhow::Result<()> {
        let owner = self.owner(source.identity(), false);
        let trace = self.progress.during("Reading", || source.ordered()).map_err(|e| anyhow!(e))?;
        let mut warnings = trace.process.warnings.clone();
        warnings.retain(|warning| !known.contains(warning));
        self.progress.warn(&warnings);
        if self.output.has_root
            && trace.census.regions == 0
            && trace.process.identity.command.is_empty()
        {
            self.progress.warn_that(
                "the program did not load gable's runtime, as static and setuid programs do not",
            );
        }
        let mut profile = Profile::new(&self.output.layout);
        if !self.output.profiles(false).is_empty() {
            profile.add(&trace).map_err(|error| anyhow!(error))?;
        }
        self.write_profiles(&owner, &profile)?;
        self.write_timelines(&owner, &[source], raw)?;
        let Identity { pid, parent_pid, rank, hostname, command, .. } = owner.identity;
        let info = json!({
            "writer": concat!("gable ", env!("CARGO_PKG_VERSION")),
            "command_line": command, "hostname": hostname, "pid": pid, "ppid": parent_pid,
            "rank": rank, "lost_records": trace.process.lost_records,
            "warnings": trace.process.warnings,
        });
        let metadata = json!({"rocprofiler-systems": {"metadata": {"info": info, "kokkos": trace.process.metadata}}});
        self.create(&owner, METADATA, |out| writeln!(out, "{metadata:#}"))
    }

    fn write_profiles(&mut self, owner: &Owner<'_>, profile: &Profile<'_>) -> anyhow::Result<()> {
        let wanted = self.output;
        if profile.has_shared_rows() {
            self.progress.warn_that(format!(
                "only the first {MAX_SEPARATE_CALLS} calls have rows of their own in the timeline \
                 profile; the rest are summed, and the Perfetto trace has each"
            ));
        }
        if profile.too_deep() > 0 && wanted.layout.max_depth == Layout::default().max_depth {
            let count = profile.too_deep();
            let depth = wanted.layout.max_depth;
            self.progress.warn_that(format!(
                "{count} regions are nested deeper than {depth}, and are in no profile"
            ));
        }
        for &component in wanted.profiles(owner.shared) {
            let table = profile.table(component);
            let name = component.name;
            if table.is_empty() {
                continue;
            }
            if wanted.text {
                self.create(owner, &format!("{name}.txt"), |out| table.write_text(out))?;
            }
            if let (list, tree) = (wanted.json_list, wanted.json_tree)
                && (list || tree)
            {
                self.create(owner, &format!("{name}.json"), |out| {
                    table.write_json(out, list, tree)
                })?;
            }
            if wanted.print {
                let mut text = Vec::new();
                table.write_text(&mut text)?;
                self.progress.send(Update::Table(&String::from_utf8_lossy(&text)));
            }
        }
        Ok(())
    }

    fn write_timelines(
        &mut self,
        owner: &Owner<'_>,
        sources: &[&dyn Source],
        raw: &Path,
    ) -> anyhow::Result<()> {
        for (format, name) in self.output.timelines(owner.shared) {
            let options = WriteOptions { formats: vec![format], ..WriteOptions::default() };
            let write = || trace::write(sources, &raw.join("unnamed"), &options);
            let written =
                self.progress.during("Writing the trace", write).map_err(|e| anyhow!(e))?;
            let path = self.path(owner, name);
            for file in written.files {
                // A name from the user may be on another file system.
                if files::is_stream(&path) || fs::rename(&file, &path).is_err() {
                    let copy =
                        |out: &mut dyn Write| io::copy(&mut fs::File::open(&file)?, out).map(drop);
                    files::write_with(&path, true, copy)?;
                    fs::remove_file(&file)
                        .with_context(|| format!("cannot remove {}", file.display()))?;
                }
            }
            self.written.insert(path);
        }
        Ok(())
    }

    fn create(
        &mut self,
        owner: &Owner<'_>,
        name: &str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let path = self.path(owner, name);
        files::write_with(&path, self.overwrite, write)?;
        self.written.insert(path);
        Ok(())
    }
}
