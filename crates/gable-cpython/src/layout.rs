//! Where each release keeps what is read, on 64-bit Linux. The offsets are those of its headers.

/// In every object.
pub const TYPE: u64 = 8;
/// In a string or in bytes.
pub const LENGTH: u64 = 16;
pub const BYTES_DATA: u64 = 32;
pub const STRING_STATE: u64 = 32;
/// In a thread's state.
pub const NEXT_THREAD: u64 = 8;
/// In glibc's description of a thread, to which a `pthread_t` points.
pub const PTHREAD_TID: u64 = if cfg!(target_arch = "x86_64") { 0x2d0 } else { 0xd0 };

/// How the interpreters and their threads are listed.
#[derive(Clone, Copy)]
pub struct Lists {
    pub first_interpreter: u64,
    pub next_interpreter: u64,
    pub first_thread: u64,
}

/// How a thread's state tells the kernel's id of the thread.
#[derive(Clone, Copy)]
pub enum ThreadId {
    Native(u64),
    Pthread(u64),
}

/// How a frame tells where it is in its code.
#[derive(Clone, Copy)]
pub enum Position {
    /// An `int`, in units of so many bytes.
    Index { at: u64, unit: i64 },
    /// A pointer into the code object, whose instructions begin at `bytecode`.
    Pointer { at: u64, bytecode: u64 },
}

/// How to tell the frames with which a call of the interpreter's loop began.
#[derive(Clone, Copy)]
pub enum Entry {
    /// Each frame has a call of its own.
    Always,
    Flag(u64),
    /// They follow a frame of no function, whose owner is [`LEAST_SHIM_OWNER`] or more.
    AfterShim {
        owner: u64,
    },
}

pub const LEAST_SHIM_OWNER: u8 = 3;

#[derive(Clone, Copy)]
pub enum LineTable {
    /// Steps in the address and the line.
    Steps,
    /// Stretches, some without a line.
    Stretches,
    /// Entries of varying length, with columns.
    Locations,
}

#[derive(Clone, Copy)]
pub struct Layout {
    /// From 3.13 on, the interpreter itself tells.
    pub lists: Option<Lists>,
    pub thread_id: ThreadId,
    /// The pointers that lead from a thread's state to its innermost frame.
    pub to_frame: &'static [u64],
    pub caller: u64,
    pub code: u64,
    pub position: Position,
    pub entry: Entry,
    pub locals: u64,
    pub file: u64,
    pub name: u64,
    pub first_line: u64,
    pub lines: u64,
    pub line_table: LineTable,
    /// Where the characters of a string begin, if it is ASCII and if it is not.
    pub characters: [u64; 2],
}

const fn lists(first_interpreter: u64, first_thread: u64) -> Option<Lists> {
    Some(Lists { first_interpreter, next_interpreter: 0, first_thread })
}

const PYTHON_3_9: Layout = Layout {
    lists: lists(32, 8),
    thread_id: ThreadId::Pthread(176),
    to_frame: &[24],
    caller: 24,
    code: 32,
    position: Position::Index { at: 104, unit: 1 },
    entry: Entry::Always,
    locals: 360,
    file: 104,
    name: 112,
    first_line: 40,
    lines: 120,
    line_table: LineTable::Steps,
    characters: [48, 72],
};

const PYTHON_3_10: Layout = Layout {
    position: Position::Index { at: 96, unit: 2 },
    locals: 352,
    line_table: LineTable::Stretches,
    ..PYTHON_3_9
};

const PYTHON_3_11: Layout = Layout {
    lists: lists(40, 16),
    thread_id: ThreadId::Native(160),
    to_frame: &[56, 8],
    caller: 48,
    position: Position::Pointer { at: 56, bytecode: 184 },
    entry: Entry::Flag(68),
    locals: 72,
    file: 112,
    name: 120,
    first_line: 72,
    lines: 136,
    line_table: LineTable::Locations,
    ..PYTHON_3_10
};

const PYTHON_3_12: Layout = Layout {
    lists: lists(40, 72),
    thread_id: ThreadId::Native(144),
    to_frame: &[56, 0],
    caller: 8,
    code: 0,
    position: Position::Pointer { at: 56, bytecode: 192 },
    entry: Entry::AfterShim { owner: 70 },
    first_line: 68,
    characters: [40, 56],
    ..PYTHON_3_11
};

const PYTHON_3_13: Layout = Layout {
    lists: None,
    thread_id: ThreadId::Native(160),
    to_frame: &[72],
    position: Position::Pointer { at: 56, bytecode: 200 },
    ..PYTHON_3_12
};

const PYTHON_3_14: Layout = Layout {
    position: Position::Pointer { at: 56, bytecode: 208 },
    entry: Entry::AfterShim { owner: 74 },
    locals: 80,
    ..PYTHON_3_13
};

/// That of Python 3.`minor`.
pub fn of(minor: u8) -> Option<Layout> {
    let all = [PYTHON_3_9, PYTHON_3_10, PYTHON_3_11, PYTHON_3_12, PYTHON_3_13, PYTHON_3_14];
    all.get(usize::from(minor.checked_sub(9)?)).copied()
}
