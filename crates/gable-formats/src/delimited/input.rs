//! From a file to its text: unpacking, within limits, and the byte-order mark.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// Any file may unpack to this size.
const UNPACKED_ALLOWANCE: u64 = if cfg!(test) { 1 << 20 } else { 16 << 20 };
/// Past that, to this many times what was read of it. Counter files reach about 50.
const MAX_UNPACKED_RATIO: u64 = 200;

pub(crate) struct Input {
    pub text: Box<dyn Read + Send>,
    /// Whether `text` yields the file's own bytes.
    pub verbatim: bool,
}

impl Input {
    pub fn open(path: &Path) -> io::Result<Self> {
        // Checked first, because opening a pipe would wait for a writer.
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("this is not a regular file"));
        }
        let file = File::open(path)?;
        let mut start = [0; 2];
        file.read_at(&mut start, 0)?;
        let bytes: Box<dyn Read + Send> = if start == [0x1f, 0x8b] {
            Box::new(Unpacker { decoder: MultiGzDecoder::new(file), unpacked: 0 })
        } else {
            Box::new(file)
        };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Self { text: Box::new(text), verbatim: start[0].is_ascii() && start[0] != 0x1f })
    }
}

struct Unpacker {
    decoder: MultiGzDecoder<File>,
    unpacked: u64,
}

impl Read for Unpacker {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer).map_err(|error| {
            io::Error::other(format!("the gzip data is cut or corrupt ({error}); copy it again"))
        })?;
        self.unpacked += count as u64;
        let packed = self.decoder.get_ref().stream_position()?;
        if self.unpacked > UNPACKED_ALLOWANCE.max(packed * MAX_UNPACKED_RATIO) {
            return Err(io::Error::other(format!(
                "it unpacks to over {} MiB and over {MAX_UNPACKED_RATIO} times its size, which is \
                 the limit; if it is sound, unpack it with gunzip",
                UNPACKED_ALLOWANCE >> 20
            )));
        }
        Ok(count)
    }
}
