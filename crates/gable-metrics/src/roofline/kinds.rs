//! The memory levels and data types that a roofline can have.

/// A level of the memory hierarchy.
#[derive(Debug, PartialEq, Eq)]
pub struct Level {
    /// Its name for `--mem-level`.
    pub name: &'static str,
    /// What its shared quantities start with.
    pub stem: &'static str,
    pub(super) ceiling: &'static str,
}

/// From device memory inwards.
pub static LEVELS: [Level; 5] = [
    Level { name: "HBM", stem: "dram", ceiling: "HBMBw" },
    Level { name: "L3", stem: "l3", ceiling: "L3Bw" },
    Level { name: "L2", stem: "l2", ceiling: "L2Bw" },
    Level { name: "vL1D", stem: "l1", ceiling: "L1Bw" },
    Level { name: "LDS", stem: "lds", ceiling: "LDSBw" },
];

/// A type of number.
#[derive(Debug, PartialEq, Eq)]
pub struct DataType {
    /// Its name for `--roofline-data-type`.
    pub name: &'static str,
    pub(super) vector: Pipe,
    pub(super) matrix: Pipe,
}

/// Where the facts about one type on one kind of unit are found.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Pipe {
    /// The measured ceilings that may give its roof, the best first.
    pub ceilings: &'static [&'static str],
    /// The shared quantity that counts its work; with `_peak`, the data sheet's rate.
    pub work: Option<&'static str>,
}

const NO_PIPE: Pipe = Pipe { ceilings: &[], work: None };

const fn pipe(work: &'static str, ceilings: &'static [&'static str]) -> Pipe {
    Pipe { ceilings, work: Some(work) }
}

/// Some files have FP8 and BF16 vector ceilings, but no GPU has such instructions.
#[rustfmt::skip]
pub static DATA_TYPES: [DataType; 11] = [
    DataType { name: "FP4", vector: NO_PIPE, matrix: pipe("matrix_flops_fp6_fp4", &["MFMAF4Flops", "MFMAF6F4Flops"]) },
    DataType { name: "FP6", vector: NO_PIPE, matrix: pipe("matrix_flops_fp6_fp4", &["MFMAF6Flops", "MFMAF6F4Flops"]) },
    DataType { name: "FP8", vector: NO_PIPE, matrix: pipe("matrix_flops_fp8", &["MFMAF8Flops", "WMMAF8Flops"]) },
    DataType { name: "FP16", vector: pipe("vector_flops_fp16", &["FP16Flops"]), matrix: pipe("matrix_flops_fp16", &["MFMAF16Flops", "WMMAF16Flops"]) },
    DataType { name: "BF16", vector: NO_PIPE, matrix: pipe("matrix_flops_bf16", &["MFMABF16Flops", "WMMABF16Flops"]) },
    DataType { name: "TF32", vector: NO_PIPE, matrix: pipe("matrix_flops_tf32", &["MFMATF32Flops"]) },
    DataType { name: "FP32", vector: pipe("vector_flops_fp32", &["FP32Flops"]), matrix: pipe("matrix_flops_fp32", &["MFMAF32Flops", "WMMAF32Flops"]) },
    DataType { name: "FP64", vector: pipe("vector_flops_fp64", &["FP64Flops"]), matrix: pipe("matrix_flops_fp64", &["MFMAF64Flops", "WMMAF64Flops"]) },
    DataType { name: "I8", vector: Pipe { ceilings: &["I8Ops"], work: None }, matrix: pipe("matrix_ops_int8", &["MFMAI8Ops", "WMMAI8Ops"]) },
    DataType { name: "I32", vector: pipe("vector_ops_int", &["I32Ops"]), matrix: NO_PIPE },
    DataType { name: "I64", vector: Pipe { ceilings: &["I64Ops"], work: None }, matrix: NO_PIPE },
];

impl DataType {
    /// The type of this name, in any letter case.
    pub fn named(name: &str) -> Option<&'static Self> {
        DATA_TYPES.iter().find(|data_type| data_type.name.eq_ignore_ascii_case(name))
    }

    /// Kernels are plotted by their floating-point work, so an integer type has only roofs.
    pub fn is_integer(&self) -> bool {
        self.name.starts_with('I')
    }
}
