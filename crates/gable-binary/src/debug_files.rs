//! Finding debug information that is kept apart from its program, in the places that gdb looks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

use crate::binary::Binary;

const SYSTEM_DIRECTORY: &str = "/usr/lib/debug";

/// The file with the symbols and lines that were stripped from `binary`.
pub fn separate(binary: &Binary) -> Option<Binary> {
    let elf = binary.elf();
    let build_id = elf.build_id().ok().flatten();
    build_id.and_then(by_build_id).or_else(|| {
        let (name, checksum) = elf.gnu_debuglink().ok()??;
        let directory = binary.path().parent()?;
        let in_system = Path::new(SYSTEM_DIRECTORY).join(directory.strip_prefix("/").ok()?);
        let places = [directory.to_owned(), directory.join(".debug"), in_system];
        let files = places.map(|place| place.join(OsStr::from_bytes(name)));
        // A file left by an earlier build would give wrong names.
        files.iter().filter_map(|path| Binary::open(path).ok()).find(|found| {
            let mut crc = flate2::Crc::new();
            crc.update(found.bytes());
            crc.sum() == checksum
        })
    })
}

/// The file into which `dwz` has moved what `debug` shares with other programs.
pub fn supplement(debug: &Binary) -> Option<PathBuf> {
    let (name, build_id) = debug.elf().gnu_debugaltlink().ok()??;
    let named = debug.path().canonicalize().ok()?.with_file_name(OsStr::from_bytes(name));
    let found = with_build_id(&named, build_id).or_else(|| by_build_id(build_id))?;
    Some(found.path().to_owned())
}

fn by_build_id(build_id: &[u8]) -> Option<Binary> {
    let digits: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (directory, name) = digits.split_at_checked(2)?;
    let path = format!("{SYSTEM_DIRECTORY}/.build-id/{directory}/{name}.debug");
    with_build_id(Path::new(&path), build_id)
}

fn with_build_id(path: &Path, build_id: &[u8]) -> Option<Binary> {
    Binary::open(path).ok().filter(|found| found.elf().build_id() == Ok(Some(build_id)))
}
