//! The files that rocprofiler-systems writes for each process, under its names.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use gable_collect::trace::Keys;
use gable_formats::trace::timemory::{Component, Layout, MAX_SEPARATE_CALLS, Profile};
use gable_formats::trace::{self, Format, WriteOptions};
use gable_model::Warning;
use gable_model::timeline::{Identity, Source};
use gable_wire::job;
use serde_json::json;

use crate::{output, progress};

const METADATA: &str = "metadata.json";
const ROCPD: &str = "rocpd.db";

/// What to write.
pub(super) struct Output {
    /// It and the prefix may hold name keys.
    pub directory: PathBuf,
    /// The same without the time, on which the ranks of a job may not agree.
    pub undated: PathBuf,
    pub prefix: String,
    /// Whether all processes share their profiles.
    pub collapse_processes: bool,
    /// Whether they share their Perfetto file.
    pub combine_traces: bool,
    /// Whether each process that loads the runtime records a region for all of itself.
    pub has_root: bool,
    pub use_pid: bool,
    /// The name of the Perfetto file, if there is to be one.
    pub perfetto: Option<String>,
    pub rocpd: bool,
    /// Empty if there are to be no profiles.
    pub components: Vec<Component>,
    pub layout: Layout,
    pub print: bool,
    pub text: bool,
    pub json_list: bool,
    pub json_tree: bool,
}

impl Output {
    /// Whether any file is of all processes together.
    pub fn has_shared_files(&self) -> bool {
        !self.names(true).is_empty()
    }

    fn profiles(&self, shared: bool) -> &[Component] {
        if self.collapse_processes == shared { &self.components } else { &[] }
    }

    fn timelines(&self, shared: bool) -> impl Iterator<Item = (Format, &str)> {
        let perfetto = self.perfetto.as_deref().filter(|_| self.combine_traces == shared);
        let rocpd = (self.rocpd && !shared).then_some((Format::Rocpd, ROCPD));
        perfetto.map(|name| (Format::Perfetto, name)).into_iter().chain(rocpd)
    }

    /// The files that all processes share, or those that each has for itself.
    fn names(&self, shared: bool) -> Vec<String> {
        let profiles = self.profiles(shared).iter();
        (profiles.flat_map(|at| ["txt", "json"].map(|end| format!("{}.{end}", at.name))))
            .chain(self.timelines(shared).map(|(_, name)| name.into()))
            .chain((!shared).then(|| METADATA.into()))
            .collect()
    }
}

/// Writes the output of one run.
pub(super) struct Files<'a> {
    output: &'a Output,
    keys: Keys,
    overwrite: bool,
    written: BTreeSet<PathBuf>,
}

/// A process, and what follows the stem of each of its files.
struct Owner<'a> {
    identity: &'a Identity,
    suffix: String,
    /// Whether it stands for all processes.
    shared: bool,
}

impl<'a> Files<'a> {
    pub fn new(output: &'a Output, command: &[OsString], overwrite: bool) -> Self {
        Self { output, keys: Keys::new(command), overwrite, written: BTreeSet::new() }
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
            progress::shown("Reading all processes", None, add).map_err(|error| anyhow!(error))?;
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
                output::warn_that(&format!(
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
        let trace =
            progress::shown("Reading", None, || source.ordered()).map_err(|e| anyhow!(e))?;
        let mut warnings = trace.process.warnings.clone();
        warnings.retain(|warning| !known.contains(warning));
        output::warn(&warnings);
        if self.output.has_root
            && trace.census.regions == 0
            && trace.process.identity.command.is_empty()
        {
            output::warn_that(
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
            output::warn_that(&format!(
                "only the first {MAX_SEPARATE_CALLS} calls have rows of their own in the timeline \
                 profile; the rest are summed, and the Perfetto trace has each"
            ));
        }
        if profile.too_deep() > 0 && wanted.layout.max_depth == Layout::default().max_depth {
            let count = profile.too_deep();
            let depth = wanted.layout.max_depth;
            output::warn_that(&format!(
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
                // The files are still wanted when nobody reads the output.
                let _ = output::to_stdout(|out| writeln!(out).and_then(|()| table.write_text(out)));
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
                progress::shown("Writing the trace", None, write).map_err(|e| anyhow!(e))?;
            let path = self.path(owner, name);
            for file in written.files {
                // A name from the user may be on another file system.
                let copy = |_| fs::copy(&file, &path).and_then(|_| fs::remove_file(&file));
                let moved =
                    make_parent(&path).and_then(|()| fs::rename(&file, &path).or_else(copy));
                moved.with_context(|| format!("cannot write {}", path.display()))?;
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
        let mut contents = Vec::new();
        write(&mut contents)?;
        make_parent(&path).with_context(|| format!("cannot write {}", path.display()))?;
        output::write_file(&path, &contents, self.overwrite)?;
        self.written.insert(path);
        Ok(())
    }
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}
