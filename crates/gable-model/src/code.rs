//! The code of a recording's kernels, with what was sampled and counted at each instruction.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::libraries::is_others_source;

/// What a recording knows of its kernels' instructions and lines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SampledCode {
    /// By the kernel's name. One that was compiled in several ways has a function for each.
    pub kernels: BTreeMap<String, Vec<Function>>,
    /// The files of their lines, by path.
    #[serde(default)]
    pub files: BTreeMap<String, FileText>,
    /// Where the program ran. Paths below it are shown without it.
    #[serde(default)]
    pub directory: Option<String>,
}

/// A source file as it was compiled, or why that is not known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileText {
    /// Its text.
    Kept(String),
    /// The user asked for it to be left out.
    LeftOut,
    /// It was written after the code was compiled.
    Changed,
    /// It could not be read, for this reason.
    Unreadable(String),
}

/// A line of source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SourceLine {
    /// The path that the compiler was given.
    pub file: String,
    /// From 1.
    pub line: u32,
    /// The function that it is in, if the line table says.
    pub function: Option<String>,
}

/// What moves the shares of a function's samples by more than chance does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bias {
    /// Its launches were too short for the period. The first samples of one favour its oldest warps.
    ShortLaunches,
    /// Its new warps queued in the code that timed it, where samples are lost.
    LostStart,
}

/// The machine code of one kernel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Function {
    /// The chains of lines that its instructions come from. Each begins with the instruction's own
    /// line, and goes on with the calls that this was inlined at.
    pub sources: Vec<Vec<SourceLine>>,
    /// Why it has no lines, with the fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why_no_lines: Option<String>,
    /// Why the shares of its samples are rough, if they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bias: Option<Bias>,
    /// In order of address. It may lack those that nothing is known of.
    pub instructions: Vec<Instruction>,
    /// What a disassembler needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine_code: Option<MachineCode>,
}

/// The bytes of a function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MachineCode {
    /// Such as `sm_90`.
    pub arch: String,
    /// In base 64.
    pub bytes: String,
}

/// One instruction or, without an offset, all that are alike or on one line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Instruction {
    /// In bytes.
    pub offset: Option<u64>,
    /// Its place in [`Function::sources`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<usize>,
    /// Its disassembly.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// What it does, if that is something that others may wait for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operation>,
    /// The samples that fell on it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stalls: Vec<Stall>,
    /// What was counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counts: Option<Counts>,
}

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum Operation {
    GlobalLoad,
    GlobalStore,
    Atomic,
    /// A load or store of a thread's own stack, as of spilled registers.
    Local,
    SharedLoad,
    SharedStore,
    Barrier,
}

/// Samples with one reason: the vendor's term for it, how many they are, and the place among the
/// function's instructions of the one that they waited for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stall(pub Option<String>, pub u64, pub Option<usize>);

/// What instructions did, over the whole of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// How often a warp, or a thread of a CPU, ran them.
    pub executed: u64,
    /// The sectors of global memory that they touched, and how many fewer would have done.
    pub sectors: [u64; 2],
    /// The rounds that shared memory took for them, and how many of those were for bank conflicts.
    pub rounds: [u64; 2],
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        let sum = |a: [u64; 2], b: [u64; 2]| [0, 1].map(|at| a[at].saturating_add(b[at]));
        self.executed = self.executed.saturating_add(other.executed);
        self.sectors = sum(self.sectors, other.sectors);
        self.rounds = sum(self.rounds, other.rounds);
    }
}

impl Operation {
    /// Such as `global load`.
    pub fn name(self) -> &'static str {
        match self {
            Self::GlobalLoad => "global load",
            Self::GlobalStore => "global store",
            Self::Atomic => "atomic",
            Self::Local => "local access",
            Self::SharedLoad => "shared load",
            Self::SharedStore => "shared store",
            Self::Barrier => "barrier",
        }
    }

    /// Whether it goes to global memory, or to the local memory within that.
    pub fn is_global(self) -> bool {
        matches!(self, Self::GlobalLoad | Self::GlobalStore | Self::Atomic | Self::Local)
    }

    /// Whether it goes to shared memory.
    pub fn is_shared(self) -> bool {
        matches!(self, Self::SharedLoad | Self::SharedStore)
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// The line of a chain that stands for it: the innermost in the user's source, or else the innermost.
pub fn own_line(chain: &[SourceLine]) -> Option<&SourceLine> {
    chain.iter().find(|line| !is_others_source(&line.file)).or(chain.first())
}

impl Function {
    /// The place of a chain in [`Self::sources`], where it is added if it is new. `places` must
    /// have seen every chain of this function.
    pub fn intern(
        &mut self,
        places: &mut BTreeMap<Vec<SourceLine>, usize>,
        chain: Vec<SourceLine>,
    ) -> Option<usize> {
        let add = |chain: &Vec<SourceLine>| {
            self.sources.push(chain.clone());
            self.sources.len() - 1
        };
        (!chain.is_empty()).then(|| *places.entry(chain).or_insert_with_key(add))
    }

    /// The line that stands for an instruction.
    pub fn line_of(&self, instruction: &Instruction) -> Option<&SourceLine> {
        own_line(self.sources.get(instruction.source?)?)
    }
}

impl SampledCode {
    /// The files that its kernels' lines are shown in.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        let chains = self.kernels.values().flatten().flat_map(|function| &function.sources);
        chains.filter_map(|chain| Some(own_line(chain)?.file.as_str()))
    }

    /// A path as it is shown.
    pub fn shown<'a>(&self, path: &'a str) -> &'a str {
        let below = self.directory.as_ref().and_then(|it| path.strip_prefix(it)?.strip_prefix('/'));
        below.unwrap_or(path)
    }

    /// Takes the kernels and files that it lacks.
    pub fn extend(&mut self, other: Self) {
        for (name, functions) in other.kernels {
            self.kernels.entry(name).or_insert(functions);
        }
        for (path, text) in other.files {
            self.files.entry(path).or_insert(text);
        }
        self.directory = self.directory.take().or(other.directory);
    }
}
