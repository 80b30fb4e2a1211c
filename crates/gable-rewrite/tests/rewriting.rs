//! Rewriting real files, whole and damaged.
#![cfg(target_arch = "x86_64")]

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use gable_binary::Binary;
use gable_rewrite::iced_x86::{Code, Instruction};
use gable_rewrite::*;
use proptest::prelude::*;

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let source =
        gable_testkit::project_root().join("crates/gable/tests/instrumented/control_flow.cpp");
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("rewriting");
    let mut compiler = Command::new("c++");
    assert!(
        compiler
            .arg(source)
            .args(["-O2", "-pthread", "-o"])
            .arg(&program)
            .status()
            .unwrap()
            .success()
    );
    program
});

/// Before every instruction, spoils each register and flag that is said to be dead. Gives the new
/// file and the share of functions that were moved.
fn spoiled(binary: &Binary) -> Result<(Vec<u8>, f64), Refusal> {
    let file = CodeFile::new(binary, Applier::File)?;
    let copies = file.functions().iter().filter_map(|function| {
        let graph = Graph::new(&file, function).ok()?;
        let liveness = Liveness::new(&graph);
        let mut each = Vec::new();
        assert!(Loops::new(&graph).members.iter().all(|blocks| !blocks.is_empty()));
        let spoil = |site, code: &mut Snippet| match site {
            Site::Block(block) => each = liveness.before_each(block),
            Site::Instruction(_, index) => {
                let add = |code: &mut Snippet| code.with_data(&[0x48, 0x83, 0x05], 0, &[0x7f]);
                code.keeping_flags(each[index].flags(), add);
                for register in each[index].free_registers() {
                    code.instruction(
                        &Instruction::with2(Code::Mov_rm64_imm32, register, -7).unwrap(),
                    );
                }
            }
            _ => {}
        };
        relocate(&graph, spoil).ok()
    });
    let copies: Vec<_> = copies.collect();
    let moved = copies.len();
    let patch = link(&file, copies, vec![0; 8], gable_rewrite::Entries::JumpsOrTraps)?;
    assert!(!patch.add_on(&file).is_empty());
    let share = (moved - patch.no_room.len()) as f64 / file.functions().len() as f64;
    Ok((patch.rewritten_file(&file)?, share))
}

#[test]
fn programs_need_nothing_that_is_said_to_be_dead() {
    let directory = tempfile::tempdir().unwrap();
    let sort = gable_testkit::program("sort")
        .map(|sort| (sort, file!().rsplit_once("gable-rewrite/").unwrap().1));
    for (program, argument) in [(PROGRAM.clone(), "more")].into_iter().chain(sort) {
        let (bytes, share) = spoiled(&Binary::open(&program).unwrap()).unwrap();
        let copy = directory.path().join(program.file_name().unwrap());
        std::fs::write(&copy, bytes).unwrap();
        std::fs::set_permissions(&copy, std::fs::Permissions::from_mode(0o755)).unwrap();
        let [before, after] =
            [program, copy].map(|at| Command::new(at).arg(argument).output().unwrap());
        assert!(before.status.success() && share > 0.95, "{share}");
        assert_eq!(before, after);
    }
}

proptest! {
    #![proptest_config(gable_testkit::seeded(96))]

    #[test]
    fn a_damaged_file_is_refused_or_gives_one_that_is_known_as_rewritten(
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..40),
    ) {
        let mut bytes = std::fs::read(&*PROGRAM).unwrap();
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        if let Ok(binary) = Binary::new(&PROGRAM, bytes) && let Ok((copy, _)) = spoiled(&binary) {
            let copy = Binary::new(&PROGRAM, copy).unwrap();
            prop_assert_eq!(check(&copy), Err(Refusal::AlreadyInstrumented));
        }
    }
}

/// V8's built-in routines are such, and its collector looks their return addresses up.
#[test]
fn a_function_without_unwind_tables_that_calls_through_a_pointer_stays() {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let source = directory.join("frameless.c");
    let program = directory.join("frameless");
    let framed: String = (0..20).map(|number| format!("void f{number}(void) {{}}\n")).collect();
    let routine = r#"__asm__(".text; .type routine, @function; routine: push %rax; call *%rdi; pop %rax; ret; .size routine, . - routine");"#;
    std::fs::write(&source, format!("{framed}{routine}\nint main(void) {{}}\n")).unwrap();
    assert!(Command::new("cc").arg(source).arg("-o").arg(&program).status().unwrap().success());
    let binary = Binary::open(&program).unwrap();
    let file = CodeFile::new(&binary, Applier::Launch).unwrap();
    let routine = file.functions().iter().find(|at| at.symbol.as_deref() == Some("routine"));
    assert_eq!(Graph::new(&file, routine.unwrap()).err(), Some(Skip::NoUnwindTable));
}
