//! From an address to functions, files and lines.

use std::cmp::Reverse;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::LazyLock;

use addr2line::Loader;
use cpp_demangle::DemangleOptions;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use crate::binary::Binary;
use crate::contents::{self, FileVersion};
use crate::{debug_files, fortran};

/// The sections of stubs through which calls to other libraries pass.
const STUB_SECTIONS: [&str; 3] = [".plt", ".plt.got", ".plt.sec"];

/// One function at an address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFrame {
    /// Its demangled name or, if it has none, its file and first address: `libz.so.1+0x3a40`.
    pub function: String,
    /// Its source file.
    pub file: Option<String>,
    /// The line of the address, or of the call to the next frame.
    pub line: Option<u32>,
    /// Whether the compiler merged it into the frame before.
    pub inlined: bool,
}

/// A place in the source.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs)]
pub struct Position<'a> {
    pub file: &'a str,
    pub line: u32,
    /// 0 if it is not known.
    pub column: u32,
}

struct Symbol {
    addresses: Range<u64>,
    /// Its place in [`Symbolizer::names`].
    name: Range<usize>,
}

/// A file's debug information, which is read through a mapping of its own.
struct Dwarf {
    loader: Loader,
    path: PathBuf,
    version: Option<FileVersion>,
}

impl Dwarf {
    fn load(
        path: PathBuf,
        version: Option<FileVersion>,
        supplement: Option<PathBuf>,
    ) -> Option<Self> {
        contents::survive_truncation();
        let loader = Loader::new_with_sup(&path, supplement).ok()?;
        let is_same = version.is_none() || FileVersion::of(&path) == version;
        is_same.then_some(Self { loader, path, version })
    }

    /// What `look_up` finds, unless the file was overwritten before it had finished.
    fn read<'a, T>(&'a self, look_up: impl FnOnce(&'a Loader) -> Option<T>) -> Option<T> {
        look_up(&self.loader)
            .filter(|_| !self.version.is_some_and(|version| version.is_overwritten(&self.path)))
    }
}

/// Names the addresses of one [`Binary`].
pub struct Symbolizer {
    /// Sorted, and one for each first address.
    symbols: Vec<Symbol>,
    names: String,
    /// Unpacking it can take longer than all else, and names seldom need it.
    dwarf: LazyLock<Option<Dwarf>, Box<dyn FnOnce() -> Option<Dwarf> + Send>>,
    is_stripped: bool,
}

/// The name of a symbol as its source spells it. The copies and cold parts that a compiler makes
/// of a function, such as `solve.constprop.0`, have the function's name.
pub fn function_name(symbol: &str) -> String {
    const COPIES: [&str; 8] =
        [".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".gable", "@"];
    let end = COPIES.iter().filter_map(|suffix| symbol.find(suffix)).filter(|&at| at > 0).min();
    let symbol = &symbol[..end.unwrap_or(symbol.len())];
    let options = DemangleOptions::new().no_return_type();
    rust_name(symbol)
        .or_else(|| gable_model::cpp_name(symbol, &options))
        .or_else(|| fortran::demangled(symbol))
        .unwrap_or_else(|| symbol.to_owned())
}

/// Like [`function_name`], but each copy keeps its own name, since one may call another.
pub fn exact_name(symbol: &str, with_parameters: bool) -> String {
    let symbol = symbol.split('@').next().unwrap_or(symbol);
    let options = DemangleOptions::new();
    let options = if with_parameters { options } else { options.no_params() };
    let rust = rust_name(symbol.split(".llvm.").next().unwrap_or(symbol));
    // A template's return type is left out: it is often longer than the name that it precedes.
    rust.or_else(|| gable_model::cpp_name(symbol, &options.no_return_type()))
        .unwrap_or_else(|| symbol.to_owned())
}

/// Whether a symbol is one of Rust's.
pub fn is_rust(symbol: &str) -> bool {
    rust_name(symbol.split(".llvm.").next().unwrap_or(symbol)).is_some()
}

fn rust_name(symbol: &str) -> Option<String> {
    // Rust's older scheme is also valid C++, and differs only in ending with a hash.
    let has_hash = symbol.as_bytes().last_chunk::<20>().is_some_and(|end| end.starts_with(b"17h"));
    let name = rustc_demangle::try_demangle(symbol).ok()?;
    (has_hash || symbol.starts_with("_R")).then(|| format!("{name:#}"))
}

impl Symbolizer {
    /// Reads the symbols and finds the debug information.
    pub fn new(binary: &Binary) -> Self {
        let has_lines = |binary: &Binary| binary.elf().section_by_name(".debug_info").is_some();
        let separate = if has_lines(binary) { None } else { debug_files::separate(binary) };
        let debug = separate.as_ref().unwrap_or(binary);
        let paths =
            has_lines(debug).then(|| (debug.path().to_owned(), debug_files::supplement(debug)));
        let version = debug.version();
        let load =
            move || paths.and_then(|(path, supplement)| Dwarf::load(path, version, supplement));
        let mut symbolizer = Self {
            symbols: Vec::new(),
            names: String::new(),
            dwarf: LazyLock::new(Box::new(load)),
            is_stripped: debug.elf().symbol_table().is_none(),
        };
        symbolizer.read_symbols(binary, debug);
        if binary.is_overwritten() || debug.is_overwritten() {
            symbolizer.symbols.clear();
        }
        symbolizer
    }

    fn read_symbols(&mut self, binary: &Binary, debug: &Binary) {
        // A rewritten file names its new code itself, though its debug file is still the original's.
        let is_separate = !std::ptr::eq(binary, debug);
        let elf = binary.elf();
        let debug = debug.elf();
        let own = elf.symbols().filter(|_| is_separate);
        let symbols = debug.symbols().chain(own).chain(elf.dynamic_symbols());
        let mut found: Vec<_> = symbols
            .filter(|symbol| symbol.kind() == SymbolKind::Text && !symbol.is_undefined())
            .filter_map(|at| Some((at.address(), at.size(), at.name().ok()?, at.is_local())))
            .collect();
        let stubs = STUB_SECTIONS.iter().filter_map(|name| elf.section_by_name(name));
        found.extend(stubs.map(|stubs| (stubs.address(), stubs.size(), "[PLT]", true)));
        // Of several names for one function, the one that programmers call: `malloc`, and not
        // `__libc_malloc`.
        fn rank<'a>(&(_, size, name, is_local): &(u64, u64, &'a str, bool)) -> impl Ord + use<'a> {
            let underscores = name.bytes().take_while(|&byte| byte == b'_').count();
            let is_old_version = name.contains('@') && !name.contains("@@");
            (Reverse(size), is_local, underscores, is_old_version, name.len(), name)
        }
        found.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| rank(a).cmp(&rank(b))));
        found.dedup_by_key(|&mut (address, ..)| address);
        for (address, size, name, _) in found {
            let addresses = address..address.saturating_add(size);
            let start = self.names.len();
            self.names += name;
            self.symbols.push(Symbol { addresses, name: start..self.names.len() });
        }
    }

    /// Whether only its exported functions have names.
    pub fn is_stripped(&self) -> bool {
        self.is_stripped
    }

    /// The extent and the symbol of each function that has one, by address.
    pub fn functions(&self) -> impl Iterator<Item = (Range<u64>, &str)> {
        self.symbols.iter().map(|at| (at.addresses.clone(), &self.names[at.name.clone()]))
    }

    /// The function that the symbol table has at `address`, as spelled there, and its extent.
    pub fn symbol(&self, binary: &Binary, address: u64) -> Option<(&str, Range<u64>)> {
        let after = self.symbols.partition_point(|symbol| symbol.addresses.start <= address);
        let Symbol { addresses, name } = self.symbols[..after].last()?;
        // Assembly often leaves out the size. The nearest name is no evidence in a stripped file.
        let extent = match addresses.is_empty() {
            true => binary.function_at(address).filter(|found| found.start == addresses.start)?,
            false => addresses.clone(),
        };
        extent.contains(&address).then(|| (&self.names[name.clone()], extent))
    }

    /// The function at `address`, followed by those inlined into it there. Never empty.
    pub fn frames(&self, binary: &Binary, address: u64) -> Vec<SourceFrame> {
        let frames = self
            .dwarf
            .as_ref()
            .and_then(|dwarf| dwarf.read(|loader| debug_frames(loader, address)));
        let mut frames = frames.unwrap_or_default();
        frames.resize_with(frames.len().max(1), SourceFrame::default);
        frames.reverse();
        let outermost = &mut frames[0];
        outermost.inlined = false;
        if let Some((symbol, _)) = self.symbol(binary, address) {
            outermost.function = self.source_name(symbol, address);
        } else if outermost.function.is_empty() {
            let start = binary.function_at(address).map_or(address, |function| function.start);
            outermost.function = binary.unnamed_function(start);
        }
        frames.retain(|frame| !frame.function.is_empty());
        frames
    }

    /// As [`function_name`], for the symbol at `address`. Only its source file tells an external
    /// procedure of Fortran from a function of C whose name ends with an underscore.
    pub fn source_name(&self, symbol: &str, address: u64) -> String {
        let name = function_name(symbol);
        let is_fortran = || self.position(address).is_some_and(|at| fortran::is_source(at.file));
        fortran::without_underscore(&name).filter(|_| is_fortran()).unwrap_or(name)
    }

    /// Whether it has found debug information.
    pub fn has_lines(&self) -> bool {
        self.dwarf.is_some()
    }

    /// Where the source's line changes within `addresses`, with their start and their end.
    pub fn line_boundaries(&self, addresses: Range<u64>) -> Vec<u64> {
        let starts = self.dwarf.as_ref().and_then(|dwarf| {
            dwarf.read(|loader| {
                let rows = loader.find_location_range(addresses.start, addresses.end).ok()?;
                Some(Vec::from_iter(rows.map(|(start, ..)| start)))
            })
        });
        let inner = starts.into_iter().flatten().filter(|start| addresses.contains(start));
        let mut boundaries = Vec::from_iter(inner.chain([addresses.start, addresses.end]));
        boundaries.sort_unstable();
        boundaries.dedup();
        boundaries
    }

    /// Where `address` is in its own function: for inlined code, at the call.
    pub fn position(&self, address: u64) -> Option<Position<'_>> {
        let place = self.dwarf.as_ref()?.read(|loader| {
            let mut frames = loader.find_frames(address).ok()?;
            std::iter::from_fn(|| frames.next().ok()?).last()?.location
        })?;
        Some(Position { file: place.file?, line: place.line?, column: place.column.unwrap_or(0) })
    }
}

/// Innermost first.
fn debug_frames(loader: &Loader, address: u64) -> Option<Vec<SourceFrame>> {
    let mut found = loader.find_frames(address).ok()?;
    let mut frames = Vec::new();
    while let Some(frame) = found.next().ok()? {
        let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
        let place = frame.location.as_ref();
        frames.push(SourceFrame {
            function: name.as_deref().map(function_name).unwrap_or_default(),
            file: place.and_then(|place| place.file).map(str::to_owned),
            line: place.and_then(|place| place.line),
            inlined: true,
        });
    }
    Some(frames)
}
