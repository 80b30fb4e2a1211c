//! Tests on a library that the C++ compiler builds, checked against binutils.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use object::{Object, ObjectSymbol};
use proptest::prelude::*;
use tempfile::TempDir;

use crate::*;

const SOURCE: &str = "namespace mesh {
volatile int cell;
inline __attribute__((always_inline)) void touch(int value) {
  cell = value;
}
static __attribute__((noinline)) void hidden(int value) {
  touch(value);
}
void relax(int value) { hidden(value); cell = 0; }
}";

fn run(directory: &Path, command: &str) -> String {
    let output = Command::new("sh").args(["-ec", command]).current_dir(directory).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Builds `mesh.so`, and gives its path and the address of `hidden`.
fn build(directory: &TempDir) -> (PathBuf, u64) {
    std::fs::write(directory.path().join("mesh.cc"), SOURCE).unwrap();
    run(
        directory.path(),
        "c++ -O2 -g -fcf-protection=none -fvisibility=protected -shared -fPIC mesh.cc -o mesh.so",
    );
    let path = directory.path().join("mesh.so");
    let binary = Binary::open(&path).unwrap();
    let elf = binary.elf();
    let hidden = elf.symbols().find(|symbol| symbol.name().unwrap().contains("hidden"));
    (path, hidden.unwrap().address())
}

fn describe(path: &Path, address: u64) -> Vec<String> {
    let binary = Binary::open(path).unwrap();
    let frames = Symbolizer::new(&binary).frames(&binary, address).into_iter();
    frames.map(|at| format!("{} {:?} {}", at.function, at.line, at.inlined)).collect()
}

const AT_HIDDEN: [&str; 2] = ["mesh::hidden(int) Some(7) false", "mesh::touch(int) Some(4) true"];

#[test]
fn inlined_frames_have_the_lines_that_addr2line_gives() {
    let directory = TempDir::new().unwrap();
    let (path, hidden) = build(&directory);
    assert_eq!(describe(&path, hidden), AT_HIDDEN);
    let theirs = run(directory.path(), &format!("addr2line -si -e mesh.so {hidden:#x}"));
    assert_eq!(theirs, "mesh.cc:4\nmesh.cc:7\n");
}

#[test]
fn stripped_function_is_named_by_its_start_unless_its_own_debug_file_is_there() {
    let directory = TempDir::new().unwrap();
    let (path, hidden) = build(&directory);
    let split = "objcopy --only-keep-debug --compress-debug-sections mesh.so mesh.debug
                 objcopy --strip-all --add-gnu-debuglink=mesh.debug mesh.so";
    run(directory.path(), split);
    assert_eq!(describe(&path, hidden), AT_HIDDEN);
    run(directory.path(), "echo changed >> mesh.debug");
    assert_eq!(describe(&path, hidden + 4), [format!("mesh.so+{hidden:#x} None false")]);
}

/// With padding, it is large enough to be mapped.
#[test]
fn a_file_that_is_overwritten_gives_its_own_names_or_none() {
    for padding in [0, contents::MOST_COPIED_BYTES] {
        let directory = TempDir::new().unwrap();
        let (path, hidden) = build(&directory);
        let other = "sed s/hidden/foreign/ mesh.cc | sed s/touch/other/ > new.cc
                     c++ -O2 -g -fcf-protection=none -shared -fPIC new.cc -o new.so";
        run(directory.path(), &format!("truncate -s +{padding} mesh.so\n{other}"));
        let binary = Binary::open(&path).unwrap();
        let unused = Symbolizer::new(&binary);
        let used = Symbolizer::new(&binary);
        assert_eq!(used.frames(&binary, hidden).len(), 2);
        let mut modules = Modules::default();
        let mut space = AddressSpace::default();
        space
            .map(&Mapping { addresses: 0..0x8000, offset: 0, inode: 1, path: &path }, &mut modules);

        for overwrite in ["truncate -s 0 mesh.so", "cp new.so mesh.so"] {
            run(directory.path(), overwrite);
            let names = |symbolizer: &Symbolizer| {
                Vec::from_iter(symbolizer.frames(&binary, hidden).into_iter().map(|at| at.function))
            };
            assert_eq!([names(&used), names(&unused)], [["mesh::hidden(int)"]; 2]);
            let late = if padding == 0 { "mesh::hidden" } else { "mesh.so+" };
            assert!(names(&Symbolizer::new(&binary))[0].starts_with(late));
        }

        let earlier = space.locate(hidden, &modules).unwrap().module.unwrap();
        assert!(matches!(modules.get(earlier).binary(), Err(BinaryError::Changed)));
        space
            .map(&Mapping { addresses: 0..0x8000, offset: 0, inode: 1, path: &path }, &mut modules);
        let later = space.locate(hidden, &modules).unwrap().module.unwrap();
        assert!(modules.get(later).binary().is_ok());
    }
}

#[test]
fn names_are_those_of_the_source() {
    for (symbol, name) in [
        ("f", "f"),
        ("_Z5twiceIdET_S0_", "twice<double>(double)"),
        ("solve.constprop.0.isra.0", "solve"),
        ("main._omp_fn.0", "main._omp_fn.0"),
        ("memcpy@@GLIBC_2.14", "memcpy"),
        ("_ZN4mesh5relaxEi.cold", "mesh::relax(int)"),
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
        ("_RNvNtCs1234_4mesh4grid5relax", "mesh::grid::relax"),
    ] {
        assert_eq!(function_name(symbol), name);
    }
}

static LIBRARY: LazyLock<(Vec<u8>, u64)> = LazyLock::new(|| {
    let directory = TempDir::new().unwrap();
    let (path, hidden) = build(&directory);
    (std::fs::read(path).unwrap(), hidden)
});

proptest! {
    #![proptest_config(gable_testkit::seeded(200))]

    #[test]
    fn damaged_file_and_random_stack_give_a_bounded_answer(
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..200),
        words in prop::collection::vec(prop_oneof![0x1000..0x1200u64, 0x9000..0x9200u64, any::<u64>()], 0..64),
        knows_registers: bool,
    ) {
        let (mut bytes, hidden) = LIBRARY.clone();
        changes.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &bytes).unwrap();
        if let Ok(binary) = Binary::open(file.path()) {
            prop_assert!(!Symbolizer::new(&binary).frames(&binary, hidden).is_empty());
        }
        let mut space = AddressSpace::default();
        let mut modules = Modules::default();
        let mapping = Mapping { addresses: 0..0x8000, offset: 0, inode: 1, path: file.path() };
        space.map(&mapping, &mut modules);
        let registers = match knows_registers {
            true => Registers::complete(hidden, [0x9000; 32]),
            false => Registers::new(hidden, 0x9000),
        };
        let stack: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let mut frames = Vec::new();
        Unwinder::default().unwind((&space, &modules), registers, (&stack, &|_| None), 8, &mut frames);
        prop_assert!((1..=8).contains(&frames.len()));
    }
}
