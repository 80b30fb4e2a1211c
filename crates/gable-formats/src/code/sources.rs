//! Takes the text of the source files that sampled lines are in.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::SystemTime;
use std::{fs, io};

use gable_model::code::{FileText, SampledCode};

const MOST_BYTES: u64 = 8 << 20;
/// A recording names the files, and must not make gable put any other file into a page.
const EXTENSIONS: &str = "c cc cp cpp cxx c++ h hh hpp hxx h++ inl inc ipp tcc tpp cu cuh hip cl ptx s py \
                          pyx rs jl f for ftn f77 f90 f95 f03 f08 cuf ispc zig d go";

/// Fills [`SampledCode::files`]. `has_changed` is given a path, when it was last written, and its
/// bytes. Without `keeps_text`, no file is read.
pub fn keep_sources(
    code: &mut SampledCode,
    keeps_text: bool,
    has_changed: impl Fn(&str, SystemTime, &[u8]) -> bool,
) {
    let text = |path: &str| match keeps_text.then(|| read(Path::new(path))) {
        None => FileText::LeftOut,
        Some(Err(cause)) => FileText::Unreadable(cause.to_string()),
        Some(Ok((modified, bytes))) if has_changed(path, modified, &bytes) => FileText::Changed,
        Some(Ok((_, bytes))) => FileText::Kept(String::from_utf8_lossy(&bytes).into_owned()),
    };
    let paths = BTreeSet::from_iter(code.paths());
    code.files = paths.into_iter().map(|path| (path.to_owned(), text(path))).collect();
    code.directory = std::env::current_dir().ok().map(|here| here.to_string_lossy().into_owned());
}

fn read(path: &Path) -> io::Result<(SystemTime, Vec<u8>)> {
    let about = path.metadata()?;
    let extension = path.extension().unwrap_or_default();
    if !about.is_file()
        || !EXTENSIONS.split_whitespace().any(|it| extension.eq_ignore_ascii_case(it))
    {
        return Err(io::Error::other("it is not named like a source file"));
    } else if about.len() > MOST_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MOST_BYTES >> 20)));
    }
    Ok((about.modified()?, fs::read(path)?))
}
