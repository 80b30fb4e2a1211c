//! What each family of devices calls its parts, so that one screen has one word for each.

/// What a family of devices calls its parts.
#[derive(Debug)]
pub struct Terms {
    /// The [`crate::roofline::LEVELS`]; empty for one that it lacks.
    levels: [&'static str; 5],
    /// Where the outermost traffic is counted, if that is short of device memory.
    counted_at: Option<&'static str>,
    /// Its processors.
    pub processors: &'static str,
    pub(crate) vector: &'static str,
    pub(crate) matrix: &'static str,
    /// The words in which gable's sentences are written, and its own for them.
    words: &'static [(&'static str, &'static str)],
}

const OTHER: Terms = Terms {
    levels: ["DRAM", "", "L2", "L1", "LDS"],
    counted_at: None,
    processors: "Cores",
    vector: "Vector",
    matrix: "Matrix",
    words: &[],
};
const CPU: Terms = Terms { levels: ["DRAM", "L3", "L2", "L1", ""], ..OTHER };
const CDNA: Terms = Terms {
    levels: ["HBM", "", "L2", "L1", "LDS"],
    processors: "Compute units",
    vector: "VALU",
    matrix: "MFMA",
    words: &[("DRAM", "HBM"), ("shared memory", "LDS")],
    ..OTHER
};
const WITH_INFINITY_CACHE: Terms = Terms { counted_at: Some("Past L2"), ..CDNA };
const RDNA: Terms = Terms {
    levels: ["DRAM", "", "GL2", "GL1", "LDS"],
    matrix: "WMMA",
    words: &[("shared memory", "LDS")],
    ..CDNA
};
const NVIDIA: Terms = Terms {
    levels: ["DRAM", "", "L2", "L1", "Shared"],
    processors: "SMs",
    matrix: "Tensor",
    words: &[
        ("workgroup", "block"),
        ("work-item", "thread"),
        ("wave", "warp"),
        ("scratch", "local memory"),
        ("matrix units", "tensor cores"),
    ],
    ..OTHER
};

/// By how the architecture's name starts.
static TERMS: [(&str, Terms); 6] = [
    ("gfx90", CDNA),
    ("gfx94", WITH_INFINITY_CACHE),
    ("gfx95", WITH_INFINITY_CACHE),
    ("gfx", RDNA),
    ("sm_", NVIDIA),
    ("x86", CPU),
];

impl Terms {
    /// The terms for an architecture.
    pub fn of(arch: &str) -> &'static Self {
        TERMS.iter().find(|(start, _)| arch.starts_with(start)).map_or(&OTHER, |(_, terms)| terms)
    }

    /// The levels that it has, from device memory inwards: their places among all, and names.
    pub fn levels(&self) -> impl DoubleEndedIterator<Item = (usize, &'static str)> + use<> {
        self.levels.into_iter().enumerate().filter(|(_, label)| !label.is_empty())
    }

    /// The same, each named for where its traffic is counted.
    pub fn counted_levels(&self) -> impl DoubleEndedIterator<Item = (usize, &'static str)> + use<> {
        let outermost = self.counted_at;
        self.levels().map(move |(at, name)| (at, outermost.filter(|_| at == 0).unwrap_or(name)))
    }

    /// One of gable's own sentences, in this family's words.
    pub fn reword(&self, text: &str) -> String {
        let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
        self.words.iter().fold(text.to_owned(), |text, (ours, theirs)| {
            text.replace(ours, theirs).replace(&capitalised(ours), &capitalised(theirs))
        })
    }
}
