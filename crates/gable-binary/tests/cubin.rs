//! Our reading of NVIDIA's modules against `nvdisasm`, for four generations of GPU.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use gable_binary::cubin::{Cubin, INSTRUCTION_BYTES, Sass};
use gable_model::code::{Operation, own_line};
use gable_model::stalls::StallKind;
use proptest::prelude::*;

const SOURCE: &str = include_str!("kernels.cu");

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A capability, its module and the listing of that.
type Module = (u32, Vec<u8>, String);

static MODULES: LazyLock<Option<Vec<Module>>> = LazyLock::new(|| {
    let tools = gable_testkit::nvidia_packages()?.into_iter().map(|it| it.join("nvidia/cu13/bin"));
    let tools: PathBuf = tools.into_iter().find(|it| it.join("nvdisasm").exists()).unwrap();
    let scratch = tempfile::tempdir().unwrap();
    let run = |tool: &str, words: &str| {
        output(Command::new(tools.join(tool)).args(words.split(' ')).current_dir(&scratch))
    };
    std::fs::write(scratch.path().join("kernels.cu"), SOURCE).unwrap();
    run("nvcc", "-ptx -lineinfo -arch=compute_80 kernels.cu");
    let module = |capability| {
        run("ptxas", &format!("-lineinfo -arch=sm_{capability} kernels.ptx -o module"));
        let bytes = std::fs::read(scratch.path().join("module")).unwrap();
        (capability, bytes, run("nvdisasm", "-c -gi module"))
    };
    Some([80, 90, 100, 120].map(module).into())
});

#[derive(Default)]
struct Listed {
    text: String,
    /// The names of its files, and its lines, from the innermost.
    lines: Vec<(String, u32)>,
}

/// A kernel's instructions, and the place of each label.
fn listed(listing: &str, kernel: &str) -> (Vec<Listed>, BTreeMap<String, usize>) {
    let section = listing.split(&format!("\n.text.{kernel}:")).nth(1).unwrap();
    let mut instructions = Vec::new();
    let mut labels = BTreeMap::new();
    let mut lines = Vec::new();
    let mut has_instruction = false;
    for text in section.split("\n//---").next().unwrap().lines().map(str::trim) {
        if let Some(place) = text.strip_prefix("//## File \"") {
            let (file, rest) = place.split_once("\", line ").unwrap();
            lines.retain(|_| !has_instruction);
            has_instruction = false;
            lines.push((name(file), rest.split(' ').next().unwrap().parse().unwrap()));
        } else if let Some((_, text)) = text.strip_prefix("/*").and_then(|it| it.split_once("*/")) {
            instructions.push(Listed { text: text.trim().into(), lines: lines.clone() });
            has_instruction = true;
        } else if let Some(label) = text.strip_suffix(':') {
            labels.insert(label.to_owned(), instructions.len());
        }
    }
    (instructions, labels)
}

fn name(file: &str) -> String {
    Path::new(file).file_name().unwrap().to_str().unwrap().into()
}

fn operation(text: &str) -> Option<Operation> {
    let mnemonic = text.split(' ').find(|word| !word.starts_with('@'))?.split('.').next()?;
    Some(match mnemonic {
        "LD" | "LDG" | "LDGSTS" => Operation::GlobalLoad,
        "ST" | "STG" => Operation::GlobalStore,
        "RED" | "REDG" | "ATOM" | "ATOMG" => Operation::Atomic,
        "LDL" | "STL" => Operation::Local,
        "LDS" | "LDSM" => Operation::SharedLoad,
        "STS" | "STSM" | "ATOMS" => Operation::SharedStore,
        "BAR" => Operation::Barrier,
        _ => return None,
    })
}

#[test]
fn lines_operations_and_branches_are_those_of_nvdisasm() {
    for (capability, bytes, listing) in MODULES.iter().flatten() {
        let cubin = Cubin::parse(bytes).unwrap();
        assert_eq!(cubin.capability(), *capability);
        for symbol in ["chain", "accesses"] {
            let (kernel, _) = cubin.kernel_of(symbol).unwrap();
            let sass = Sass::new(kernel.code, *capability);
            let lines = cubin.lines(&kernel).unwrap();
            let (instructions, labels) = listed(listing, symbol);
            assert_eq!(instructions.len() * INSTRUCTION_BYTES, kernel.code.len());
            for (place, Listed { text, lines: theirs }) in instructions.iter().enumerate() {
                let (_, chain) =
                    lines.range(..=(place * INSTRUCTION_BYTES) as u64).next_back().unwrap();
                let ours = Vec::from_iter(chain.iter().map(|line| (name(&line.file), line.line)));
                // nvdisasm does not repeat a line that is inlined anew, at another call.
                let is_repeated = place > 0 && instructions[place - 1].lines == *theirs;
                let compared = if is_repeated { 1 } else { ours.len() };
                assert_eq!(
                    (ours.len(), &ours[..compared], sass.operation(place)),
                    (theirs.len(), &theirs[..compared], operation(text)),
                    "sm_{capability} {text}"
                );
                if let Some((_, label)) = text.split_once("`(").filter(|_| text.contains("BRA")) {
                    let target = labels[label.split(')').next().unwrap()];
                    assert!(sass.branches_to(target).contains(&place), "sm_{capability} {text}");
                }
            }
        }
        let (kernel, _) = cubin.kernel_of("accesses").unwrap();
        let chains = cubin.lines(&kernel).unwrap().into_values();
        let functions = |chain: Vec<gable_model::code::SourceLine>| {
            Vec::from_iter(
                chain.into_iter().map(|line| gable_model::short_name(&line.function.unwrap())),
            )
        };
        let chains = Vec::from_iter(chains.map(functions));
        assert!(
            chains
                .iter()
                .any(|it| it.ends_with(&["fetch", "fetch_twice", "accesses"].map(String::from))),
            "{chains:?}"
        );
        assert!(
            chains.iter().any(|it| it.ends_with(&["fetch", "called"].map(String::from))),
            "{chains:?}"
        );
    }
}

#[test]
fn a_wait_leads_to_its_loads_on_every_path() {
    let number =
        |mark: &str| SOURCE.lines().position(|line| line.ends_with(mark)).unwrap() as u32 + 1;
    for (capability, bytes, _) in MODULES.iter().flatten() {
        let cubin = Cubin::parse(bytes).unwrap();
        let blamed = |symbol| {
            let (kernel, _) = cubin.kernel_of(symbol).unwrap();
            let sass = Sass::new(kernel.code, *capability);
            let lines = cubin.lines(&kernel).unwrap();
            let causes =
                (0..sass.padding_start()).flat_map(|it| sass.causes(it, StallKind::GlobalMemory));
            let loads = causes.filter(|&it| sass.operation(it) == Some(Operation::GlobalLoad));
            let line =
                |place| lines.range(..=(place * INSTRUCTION_BYTES) as u64).next_back().unwrap().1;
            Vec::from_iter(loads.map(|place| own_line(line(place)).unwrap().line))
        };
        let [in_loop, of_accesses] = ["chain", "accesses"].map(blamed);
        // The later load is used only in the next round, so its use comes before it.
        assert!(in_loop.contains(&number("// first load")), "sm_{capability} {in_loop:?}");
        assert!(in_loop.contains(&number("// later load")), "sm_{capability} {in_loop:?}");
        assert!(of_accesses.contains(&number("// copy")), "sm_{capability} {of_accesses:?}");
    }
}

proptest! {
    #![proptest_config(gable_testkit::seeded(200))]

    #[test]
    fn a_damaged_module_gives_an_error_or_lines_within_bounds(
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..40),
    ) {
        let Some(modules) = &*MODULES else { return Ok(()) };
        let mut bytes = modules[1].1.clone();
        changes.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
        let Ok(cubin) = Cubin::parse(&bytes) else { return Ok(()) };
        for (kernel, _) in ["chain", "accesses"].iter().filter_map(|symbol| cubin.kernel_of(symbol)) {
            let sass = Sass::new(kernel.code, cubin.capability());
            let count = kernel.code.len() / INSTRUCTION_BYTES;
            let mut causes = (0..=count).flat_map(|it| sass.causes(it, StallKind::GlobalMemory));
            prop_assert!(causes.all(|cause| cause < count));
            let lines = cubin.lines(&kernel).into_iter().flatten().flat_map(|(_, chain)| chain);
            prop_assert!(lines.into_iter().all(|line| line.line > 0));
        }
    }
}
