//! The part of PyTorch's C++ interface that gable uses. The offsets are those of its headers, and
//! `tests/python_programs/layout.cpp` in the crate `gable` checks them.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::host::c_text;
use crate::loader;

/// The releases 2.x whose headers have been checked.
const MINOR_VERSIONS: RangeInclusive<u32> = 4..=16;

/// In an `at::RecordFunction`.
const THREAD: usize = 88;
const SCOPE: usize = 96;
/// These two come after a `std::string`, which is 24 bytes shorter before C++11.
const SEQUENCE: usize = 200;
const FORWARD_THREAD: usize = 304;
const OLD_STRING_SAVES: usize = 24;

/// In a `c10::IValue`, and some of its tags.
pub const VALUE_BYTES: usize = 16;
const TAG: usize = 8;
const TENSOR_TAG: u32 = 1;
const REAL_TAG: u32 = 3;
const INTEGER_TAG: u32 = 5;
/// How far the tag of a `bool` is before that of a list.
const FLAG_BEFORE_LIST: u32 = 4;
/// In a `c10::detail::ListImpl`.
const ELEMENTS: usize = 16;
/// From a tensor's `sizes_and_strides_`, which holds up to five sizes itself.
const INLINE_SIZES: usize = 5;
const DATA_TYPE: usize = 104;
const KEY_SET: usize = 112;

/// An `at::RecordScope`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Scope(u8);

impl Scope {
    pub const BACKWARD: Self = Self(1);
    pub const USER: Self = Self(7);
    /// With those of plain functions and of TorchScript.
    pub const OF_OPERATORS: [Self; 3] = [Self(0), Self::BACKWARD, Self(2)];
}

/// The address of an `at::RecordFunction`, during a callback.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Record(usize);

/// The address of a `c10::IValue`, during a callback.
#[derive(Clone, Copy)]
pub struct Value(usize);

/// What ties an operator to its node of the backward pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Sequence {
    /// PyTorch's number for the thread of the forward pass.
    pub thread: u64,
    pub number: u64,
}

type Begin = extern "C" fn(&mut usize, Record) -> &mut usize;
type End = extern "C" fn(Record, usize);

/// An `at::RecordFunctionCallback`.
#[repr(C)]
struct Callback {
    begin: Begin,
    end: End,
    probability: f64,
    scopes: [bool; 10],
    needs_inputs: bool,
    needs_outputs: bool,
    needs_ids: bool,
}

pub struct Library {
    add_callback: extern "C" fn(Callback) -> u64,
    disable: extern "C" fn(u64),
    enable: extern "C" fn(u64),
    name: extern "C" fn(Record) -> *const c_char,
    /// How much earlier than usual the fields after a record's name are.
    shift: usize,
    list_tag: u32,
    /// Where a `c10::TensorImpl` has its `sizes_and_strides_`.
    sizes: usize,
}

/// # Safety
/// A `T` is at that address.
unsafe fn read<T: Copy>(address: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { (address as *const T).read() }
}

impl Record {
    /// Records that are open at once lie less than 4 GiB apart, or else seldom share these bits.
    pub fn id(self) -> u32 {
        self.0 as u32
    }

    pub fn scope(self) -> Scope {
        // SAFETY: PyTorch gave the record.
        Scope(unsafe { read(self.0 + SCOPE) })
    }
}

/// As the package's `version.py` gives it, such as `2.11.0+cu130`.
fn version(extension: &CStr) -> Option<String> {
    let path = Path::new(OsStr::from_bytes(extension.to_bytes())).with_file_name("version.py");
    let text = std::fs::read_to_string(path).ok()?;
    let line = text.lines().find(|line| line.starts_with("__version__"))?;
    line.split(['\'', '"']).nth(1).map(String::from)
}

impl Library {
    /// That of the extension module which was opened from `path`, or why it cannot be used.
    pub fn of(handle: *mut c_void, path: &CStr) -> Result<Self, String> {
        let version = version(path).ok_or("its PyTorch has no version.py")?;
        let minor = version.strip_prefix("2.").and_then(|it| it.split('.').next()?.parse().ok());
        let minor = minor.filter(|minor| MINOR_VERSIONS.contains(minor)).ok_or_else(|| {
            let (first, last) = MINOR_VERSIONS.into_inner();
            format!("it runs PyTorch {version}, and gable knows 2.{first} to 2.{last}")
        })?;
        let has_new_strings = c"_ZN5torch8profiler4impl10inputTypesB5cxx11ERKN2at14RecordFunctionE";
        let has_new_strings = loader::symbol(handle, has_new_strings).is_some();
        // SAFETY: each name spells the type of its function.
        let found = || unsafe {
            Some(Self {
                add_callback: loader::function(
                    handle,
                    c"_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE",
                )?,
                disable: loader::function(handle, c"_ZN2at15disableCallbackEm")?,
                enable: loader::function(handle, c"_ZN2at16reenableCallbackEm")?,
                name: loader::function(handle, c"_ZNK2at14RecordFunction4nameEv")?,
                shift: if has_new_strings { 0 } else { OLD_STRING_SAVES },
                list_tag: if minor < 9 { 13 } else { 14 },
                sizes: if minor < 13 { 64 } else { 56 },
            })
        };
        found().ok_or_else(|| format!("its PyTorch {version} has no callbacks for profilers"))
    }

    /// Has every thread call back around what is in these scopes. It gives a handle.
    pub fn observe(&self, scopes: &[Scope], needs_inputs: bool, begin: Begin, end: End) -> u64 {
        (self.add_callback)(Callback {
            begin,
            end,
            probability: 1.0,
            scopes: std::array::from_fn(|scope| scopes.contains(&Scope(scope as u8))),
            needs_inputs,
            needs_outputs: false,
            needs_ids: false,
        })
    }

    pub fn switch(&self, handle: u64, on: bool) {
        if on { (self.enable)(handle) } else { (self.disable)(handle) }
    }

    /// It lasts as long as the record.
    pub fn name<'a>(&self, record: Record) -> &'a [u8] {
        // SAFETY: PyTorch gives a string of the record's.
        unsafe { c_text((self.name)(record)) }
    }

    /// None for an operator that autograd does not see.
    pub fn sequence(&self, record: Record) -> Option<Sequence> {
        let is_node = record.scope() == Scope::BACKWARD;
        let thread = if is_node { FORWARD_THREAD - self.shift } else { THREAD };
        // SAFETY: PyTorch gave the record.
        let (thread, number): (_, i64) =
            unsafe { (read(record.0 + thread), read(record.0 + SEQUENCE - self.shift)) };
        Some(Sequence { thread, number: number.try_into().ok()? })
    }

    /// Call it only as the record begins.
    pub fn inputs(&self, record: Record) -> impl ExactSizeIterator<Item = Value> + use<> {
        // SAFETY: an array's address and length follow the sequence number.
        let [first, count]: [usize; 2] = unsafe { read(record.0 + SEQUENCE + 8 - self.shift) };
        (0..count).map(move |index| Value(first + index * VALUE_BYTES))
    }

    fn payload<T: Copy>(&self, value: Value, tag: u32) -> Option<T> {
        // SAFETY: the value is PyTorch's, and each caller asks for the type that its tag stands for.
        unsafe { (read::<u32>(value.0 + TAG) == tag).then(|| read(value.0)) }
    }

    pub fn is_real(&self, value: Value) -> bool {
        self.payload::<()>(value, REAL_TAG).is_some()
    }

    /// That of an integer, or of a flag.
    pub fn whole_number(&self, value: Value) -> Option<i64> {
        let flag = || self.payload::<u8>(value, self.list_tag - FLAG_BEFORE_LIST).map(i64::from);
        self.payload(value, INTEGER_TAG).or_else(flag)
    }

    pub fn elements(&self, list: Value) -> Option<impl ExactSizeIterator<Item = Value> + use<>> {
        // SAFETY: a list has a `std::vector` there.
        let [start, end]: [usize; 2] =
            unsafe { read(self.payload::<usize>(list, self.list_tag)? + ELEMENTS) };
        Some((start..end).step_by(VALUE_BYTES).map(Value))
    }

    /// The sizes of a tensor, and its `c10::ScalarType`. Its own methods could call into Python.
    pub fn tensor<'a>(&self, value: Value) -> Option<(&'a [i64], u16)> {
        let fields = self.payload::<usize>(value, TENSOR_TAG)? + self.sizes;
        // SAFETY: these are the fields of a tensor. One that is not defined has no keys.
        unsafe {
            (read::<u64>(fields + KEY_SET) != 0).then_some(())?;
            let count = read(fields);
            let sizes = if count <= INLINE_SIZES { fields + 8 } else { read(fields + 8) };
            Some((std::slice::from_raw_parts(sizes as *const i64, count), read(fields + DATA_TYPE)))
        }
    }
}
