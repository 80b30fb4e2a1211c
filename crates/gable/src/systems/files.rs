//! The files that rocprofiler-systems writes for each process, under its names.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use gable_collect::trace::Keys;
use gable_formats::trace::timemory::{Component, Layout, Profile};
use gable_formats::trace::{self, Format, WriteOptions};
use gable_model::timeline::{
    Activity, EventVisitor, Gauge, GaugeKind, Identity, Ordered, Process, Source,
};
use gable_model::{ScanError, Warning};
use gable_report::numbers::counted;
use gable_wire::job;
use serde_json::json;

use super::warn;
use crate::{output, progress};

const METADATA: &str = "metadata.json";
const ROCPD: &str = "rocpd.db";

/// What to write.
pub(super) struct Output {
    /// It and the prefix may hold name keys.
    pub directory: PathBuf,
    pub prefix: String,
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
}

impl<'a> Files<'a> {
    pub fn new(output: &'a Output, command: &[OsString], overwrite: bool) -> Self {
        Self { output, keys: Keys::new(command), overwrite, written: BTreeSet::new() }
    }

    pub fn directory(&self, process: &Identity) -> PathBuf {
        self.keys.expand(&self.output.directory, process)
    }

    /// `raw` is the recording, and `known` the warnings that have been shown.
    pub fn write(
        mut self,
        sources: &[Box<dyn Source + '_>],
        program_pid: u32,
        raw: &Path,
        known: &[Warning],
    ) -> anyhow::Result<()> {
        let mut sources: Vec<_> = sources.iter().map(AsRef::as_ref).collect();
        sources.sort_by_key(|source| source.identity().pid != program_pid);
        for &source in &sources {
            self.write_process(source, raw, known).map_err(|error| {
                let raw = raw.display();
                anyhow!("{error:#}\nThe recording is kept; `gable report` can read {raw}")
            })?;
        }
        if let Some(first) = sources.first() {
            let files = counted(self.written.len(), "file", "files");
            eprintln!("Wrote {files} to {}", self.directory(first.identity()).display());
        }
        Ok(())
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
    fn owner<'b>(&self, identity: &'b Identity) -> Owner<'b> {
        let output = self.output;
        let has_peers = identity.rank.is_some() && job::size() != Some(1);
        let id = (output.use_pid || has_peers).then_some(identity.rank.unwrap_or(identity.pid));
        let mut owner =
            Owner { identity, suffix: id.map(|id| format!("-{id}")).unwrap_or_default() };
        let profiles = output.components.iter();
        let names: Vec<_> = (profiles
            .flat_map(|at| ["txt", "json"].map(|end| format!("{}.{end}", at.name))))
        .chain(output.perfetto.clone())
        .chain(output.rocpd.then(|| ROCPD.into()))
        .chain([METADATA.into()])
        .collect();
        loop {
            let paths: Vec<_> = names.iter().map(|name| self.path(&owner, name)).collect();
            if !paths.iter().any(|path| self.written.contains(path)) {
                let Some(old) = paths.iter().find(|path| path.exists() && !self.overwrite) else {
                    return owner;
                };
                let (old, pid) = (old.display(), identity.pid);
                warn(&format!(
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
        let owner = self.owner(source.identity());
        let trace =
            progress::shown("Reading", None, || source.ordered()).map_err(|e| anyhow!(e))?;
        let mut warnings = trace.process.warnings.clone();
        warnings.retain(|warning| !known.contains(warning));
        output::warn(&warnings);
        if trace.census.regions == 0 && trace.process.identity.command.is_empty() {
            warn("the program did not load gable's runtime, as static and setuid programs do not");
        }
        self.write_profiles(&owner, &trace)?;
        self.write_timelines(&owner, &trace, raw)?;
        let Identity { pid, parent_pid, rank, hostname, command } = owner.identity;
        let info = json!({
            "writer": concat!("gable ", env!("CARGO_PKG_VERSION")),
            "command_line": command, "hostname": hostname, "pid": pid, "ppid": parent_pid,
            "rank": rank, "lost_records": trace.process.lost_records,
            "warnings": trace.process.warnings,
        });
        let metadata = json!({"rocprofiler-systems": {"metadata": {"info": info, "kokkos": trace.process.metadata}}});
        self.create(&owner, METADATA, |out| writeln!(out, "{metadata:#}"))
    }

    fn write_profiles(&mut self, owner: &Owner<'_>, trace: &Ordered) -> anyhow::Result<()> {
        let wanted = self.output;
        if wanted.components.is_empty() {
            return Ok(());
        }
        let profile = Profile::of(trace, &wanted.layout).map_err(|error| anyhow!(error))?;
        if profile.too_deep() > 0 && wanted.layout.max_depth == Layout::default().max_depth {
            let (count, depth) = (profile.too_deep(), wanted.layout.max_depth);
            warn(&format!("{count} regions are nested deeper than {depth}, and are in no profile"));
        }
        for &component in &wanted.components {
            let (table, name) = (profile.table(component), component.name);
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
        trace: &Ordered,
        raw: &Path,
    ) -> anyhow::Result<()> {
        let perfetto = self.output.perfetto.as_deref().map(|name| (Format::Perfetto, name));
        let rocpd = self.output.rocpd.then_some((Format::Rocpd, ROCPD));
        for (format, name) in perfetto.into_iter().chain(rocpd) {
            let options = WriteOptions { formats: vec![format], ..WriteOptions::default() };
            let write = || trace::write(&[&Timeline(trace)], &raw.join("unnamed"), &options);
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
        let (path, mut contents) = (self.path(owner, name), Vec::new());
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

/// A trace without the measurements that are only for profiles.
struct Timeline<'a>(&'a Ordered);

impl Source for Timeline<'_> {
    fn identity(&self) -> &Identity {
        &self.0.process.identity
    }

    fn scan(&self, visit: EventVisitor<'_>) -> Result<Process, ScanError> {
        self.0.try_for_all(|event| match event.activity {
            Activity::Gauge(Gauge { kind: GaugeKind::Used(..), .. }) => Ok(()),
            _ => visit(&self.0.process, event),
        })?;
        Ok(self.0.process.clone())
    }
}
