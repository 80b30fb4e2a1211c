//! What opening a recording learns: which dispatches each pass saw, and where their counters lie.

use std::fs::File;
use std::hash::Hash;
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use gable_model::without_descriptor;
use tempfile::SpooledTempFile;

use super::Error;
use super::findings::Findings;
use super::lock::locked;
use super::sighted::{DispatchRow, Shape};
use crate::delimited::MAX_COLUMNS;

/// Values set aside stay in memory up to this size, and then move to a temporary file.
const SPOOL_MEMORY_BYTES: usize = 32 << 20;

/// One dispatch as one pass saw it.
#[derive(Clone, Debug)]
pub(super) struct Sighting {
    pub launch: DispatchRow,
    pub piece: Piece,
}

/// One run of the program, with one set of counters.
#[derive(Clone, Debug)]
pub(super) struct Pass {
    pub path: Arc<Path>,
    pub sightings: Vec<Sighting>,
}

/// Where the counters of a sighting lie.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    /// Position in [`Index::layouts`].
    pub layout: u32,
    pub length: u32,
    pub offset: u64,
    /// The line of the recording that it came from.
    pub line: u64,
}

/// How to read a piece.
pub(super) struct Layout {
    pub path: Arc<Path>,
    /// The file that holds it; otherwise the spool does.
    pub file: Option<File>,
    /// The delimiter of a row of text; otherwise it is an array of doubles.
    pub delimiter: Option<u8>,
    /// Positions among its values, ascending, with their positions in [`Index::counters`].
    pub counters: Vec<(u32, u32)>,
}

/// Numbers distinct things. The numbers depend on the order of threads, so must not reach users.
pub(super) struct Numbering<T>(HashMap<T, u32>);

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T: Hash + Eq> Numbering<T> {
    pub fn number(&mut self, item: T) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(item).or_insert(next)
    }

    /// The items, by number.
    pub fn items(&self) -> Vec<&T> {
        let mut items: Vec<_> = self.0.iter().collect();
        items.sort_unstable_by_key(|&(_, number)| number);
        items.into_iter().map(|(item, _)| item).collect()
    }
}

/// What the readers of all files of a recording share.
pub(super) struct Index {
    pub findings: Findings,
    counters: Mutex<Numbering<String>>,
    layouts: Mutex<Vec<Arc<Layout>>>,
    kernels: Mutex<HashMap<Arc<str>, u32>>,
    shapes: Mutex<HashMap<Shape, Arc<Shape>>>,
    spool: Mutex<SpooledTempFile>,
}

impl Index {
    pub fn new() -> Self {
        Self {
            findings: Findings::default(),
            counters: Mutex::default(),
            layouts: Mutex::default(),
            kernels: Mutex::default(),
            shapes: Mutex::default(),
            spool: Mutex::new(SpooledTempFile::new(SPOOL_MEMORY_BYTES)),
        }
    }

    /// The number of a counter that `path` names.
    pub fn counter(&self, name: String, path: &Path) -> Result<u32, Error> {
        let number = locked(&self.counters).number(name);
        if number as usize >= MAX_COLUMNS {
            let problem = format!("there are more than {MAX_COLUMNS} counters, which is the limit");
            return Err(Error::invalid(path, problem));
        }
        Ok(number)
    }

    /// The names of the counters, by number.
    pub fn counters(&self) -> Vec<String> {
        locked(&self.counters).items().into_iter().cloned().collect()
    }

    pub fn add_layout(&self, layout: Layout) -> u32 {
        let mut layouts = locked(&self.layouts);
        layouts.push(Arc::new(layout));
        layouts.len() as u32 - 1
    }

    pub fn layout(&self, number: u32) -> Arc<Layout> {
        locked(&self.layouts)[number as usize].clone()
    }

    pub fn layouts(&self) -> Vec<Arc<Layout>> {
        locked(&self.layouts).clone()
    }

    /// The one copy of a shape.
    pub fn shape(&self, name: &str, gpu: u64, sizes: [Option<u64>; 7]) -> Arc<Shape> {
        let mut kernels = locked(&self.kernels);
        let mut intern = |name: &str| {
            if let Some((name, &number)) = kernels.get_key_value(name) {
                return (name.clone(), number);
            }
            let name = Arc::<str>::from(name);
            let number = kernels.len() as u32;
            kernels.insert(name.clone(), number);
            (name, number)
        };
        // Profilers differ, even within a recording, in how they mark the kernel descriptor.
        let bare = without_descriptor(name);
        let (kernel, number) = intern(name);
        let function = if bare.len() == name.len() { number } else { intern(bare).1 };
        drop(kernels);
        let shape = Shape { kernel, function, gpu, sizes };
        locked(&self.shapes).entry(shape).or_insert_with_key(|new| Arc::new(new.clone())).clone()
    }

    /// Sets bytes aside and returns their offset.
    pub fn spool(&self, bytes: &[u8]) -> Result<u64, Error> {
        let mut spool = locked(&self.spool);
        let offset = spool.seek(SeekFrom::End(0)).map_err(Error::Temporary)?;
        spool.write_all(bytes).map_err(Error::Temporary)?;
        Ok(offset)
    }

    /// Fills `buffer` from where the pieces of `layout` lie.
    pub fn read(&self, layout: &Layout, offset: u64, buffer: &mut [u8]) -> Result<(), Error> {
        if let Some(file) = &layout.file {
            return file.read_exact_at(buffer, offset).map_err(Error::io(&*layout.path));
        }
        let mut spool = locked(&self.spool);
        spool.seek(SeekFrom::Start(offset)).map_err(Error::Temporary)?;
        spool.read_exact(buffer).map_err(Error::Temporary)
    }
}
