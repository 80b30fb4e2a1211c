//! What an instruction does, in the columns of a workload.

use std::ops::{Index, IndexMut};

use gable_rewrite::iced_x86::{
    EncodingKind, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};

use crate::loops::{self, Carried, Operation, reads, writes};

macro_rules! counts {
    ($($count:ident = $column:literal,)+) => {
        /// Something that is counted.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Count {
            $($count,)+
        }

        /// The column of each [`Count`].
        pub const COLUMNS: [&str; [$($column,)+].len()] = [$($column,)+];
    };
}

counts! {
    Instructions = "cpu__instructions",
    Branches = "cpu__branches",
    Loads = "cpu__loads",
    Stores = "cpu__stores",
    LoadBytes = "cpu__load_bytes",
    StoreBytes = "cpu__store_bytes",
    StreamedBytes = "cpu__streamed_bytes",
    Adds = "cpu__fp_adds",
    Multiplies = "cpu__fp_multiplies",
    Fmas = "cpu__fp_fmas",
    Divides = "cpu__fp_divides",
    FusablePairs = "cpu__fusable_pairs",
    FmaFlops = "cpu__fma_flops",
    InAvx = "cpu__avx_arithmetic",
    InSums = "cpu__summing_arithmetic",
    InRecurrences = "cpu__recurrent_arithmetic",
    Strided = "cpu__strided_accesses",
    X87 = "cpu__x87",
    Fp16Scalar = "cpu__fp16_scalar",
    Fp16Vector = "cpu__fp16_vector",
    Fp32Scalar = "cpu__fp32_scalar",
    Fp32In128 = "cpu__fp32_128",
    Fp32In256 = "cpu__fp32_256",
    Fp32In512 = "cpu__fp32_512",
    Fp64Scalar = "cpu__fp64_scalar",
    Fp64In128 = "cpu__fp64_128",
    Fp64In256 = "cpu__fp64_256",
    Fp64In512 = "cpu__fp64_512",
}

/// A number for each [`Count`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work(pub [u64; COLUMNS.len()]);

/// How much of something there is in some work.
pub type Measure = fn(&Work) -> u64;

impl Index<Count> for Work {
    type Output = u64;

    fn index(&self, count: Count) -> &u64 {
        &self.0[count as usize]
    }
}

impl IndexMut<Count> for Work {
    fn index_mut(&mut self, count: Count) -> &mut u64 {
        &mut self.0[count as usize]
    }
}

impl Work {
    pub fn add(&mut self, other: &Self, times: u64) {
        for (sum, one) in self.0.iter_mut().zip(other.0) {
            *sum = sum.wrapping_add(one.wrapping_mul(times));
        }
    }

    pub fn scaled(&self, factor: f64) -> Self {
        Self(self.0.map(|count| (count as f64 * factor).round() as u64))
    }

    pub fn flops(&self) -> u64 {
        self.0[Count::X87 as usize..].iter().sum()
    }

    fn operation(&self) -> Operation {
        use Count::{Adds, Divides, Fmas, Multiplies};
        let all = [
            (Adds, Operation::Add),
            (Multiplies, Operation::Multiply),
            (Fmas, Operation::Fma),
            (Divides, Operation::Divide),
        ];
        all.into_iter().find(|(count, _)| self[*count] > 0).map_or(Operation::Other, |it| it.1)
    }

    /// What instructions that follow one another do each time.
    pub fn of_block(block: &[Instruction], factory: &mut InstructionInfoFactory) -> Self {
        let mut total = Self::default();
        Self::of_each(block, factory).iter().for_each(|work| total.add(work, 1));
        total
    }

    /// The same, for each of them.
    pub fn of_each(block: &[Instruction], factory: &mut InstructionInfoFactory) -> Vec<Self> {
        let mut each = Vec::new();
        // Sets of vector registers: those that hold a product, which an addition could be fused with,
        // and those that hold two floats and padding, as in the last step of a vectorised loop.
        let mut products = 0_u32;
        let mut pairs = 0_u32;
        let bit = |register: Register| {
            u32::from(register.is_vector_register()) << register.number().min(31)
        };
        for instruction in block {
            let mut work = Self::of(instruction, factory);
            let result = bit(instruction.op0_register());
            // Of three operands the first is only written, unless it is an FMA's.
            let first =
                instruction.op_count() > 2 && work[Count::Fmas] == 0 || is_copy(instruction);
            let sources = (u32::from(first)..instruction.op_count())
                .fold(0, |all, at| all | bit(instruction.op_register(at)));
            if work[Count::Adds] > 0 && sources & products != 0 {
                work[Count::FusablePairs] = 1;
                products &= !sources;
            }
            let is_pair =
                sources & pairs != 0 && (work[Count::Fp32In128] > 0 || is_copy(instruction));
            if is_pair {
                work[Count::Fp32In128] /= 2;
                work[Count::FmaFlops] /= 2;
            }
            let with = |set: u32, holds: bool| if holds { set | result } else { set & !result };
            products = with(products, work[Count::Multiplies] > 0);
            pairs = with(pairs, is_pair || loads_eight_bytes(instruction));
            let is_arithmetic = work.operation() != Operation::Other;
            work[Count::InAvx] =
                (is_arithmetic && instruction.encoding() != EncodingKind::Legacy).into();
            each.push(work);
        }
        if loops::is_loop(block) {
            let operations = Vec::from_iter(each.iter().map(Self::operation));
            let carried = loops::carried(block, &operations, factory);
            for (work, is_strided) in each.iter_mut().zip(loops::strided(block, factory)) {
                let is_arithmetic = work.operation() != Operation::Other;
                work[Count::InSums] = (is_arithmetic && carried == Carried::Sum).into();
                work[Count::InRecurrences] =
                    (is_arithmetic && carried == Carried::Recurrence).into();
                work[Count::Strided] = is_strided.into();
            }
        }
        each
    }

    /// What an instruction does each time, apart from its [`Extent`].
    pub fn of(instruction: &Instruction, factory: &mut InstructionInfoFactory) -> Self {
        let mut work = Self::default();
        work[Count::Instructions] = 1;
        work[Count::Branches] = u64::from(
            instruction.flow_control() != FlowControl::Next
                && instruction.mnemonic() != Mnemonic::Syscall,
        );
        let extent = Extent::of(instruction);
        if let Some(arithmetic) = Arithmetic::of(instruction) {
            work[arithmetic.class] = 1;
            if extent.is_none() {
                work.add(&arithmetic.lane(), arithmetic.lanes);
            }
        }
        for used in factory.info(instruction).used_memory() {
            let elements = gathered(instruction).unwrap_or(1);
            let bytes = match extent {
                Some(Extent::Repeats) => continue,
                Some(Extent::Lanes(_)) if is_move(instruction) => 0,
                _ => used.memory_size().size() as u64 * elements,
            };
            work.access(instruction, used.access(), elements, bytes);
        }
        work
    }

    /// What an instruction does for each unit of its [`Extent`].
    pub fn of_unit(instruction: &Instruction, factory: &mut InstructionInfoFactory) -> Self {
        Arithmetic::of(instruction).map_or_else(
            || {
                let mut work = Self::default();
                let bytes = instruction.memory_size().element_size();
                for used in factory.info(instruction).used_memory() {
                    work.access(instruction, used.access(), 0, bytes as u64);
                }
                work
            },
            |arithmetic| arithmetic.lane(),
        )
    }

    fn access(&mut self, instruction: &Instruction, access: OpAccess, times: u64, bytes: u64) {
        if reads(access) {
            self[Count::Loads] += times;
            self[Count::LoadBytes] += bytes;
        }
        if writes(access) {
            self[Count::Stores] += times;
            self[Count::StoreBytes] += bytes;
            self[Count::StreamedBytes] += if is_streaming_store(instruction) { bytes } else { 0 };
        }
    }
}

/// Whether it writes around the caches.
pub fn is_streaming_store(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(
        instruction.mnemonic(),
        Movnti | Movntq | Movntdq | Movntps | Movntpd | Vmovntdq | Vmovntps | Vmovntpd
    )
}

fn is_copy(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Movaps | Mnemonic::Vmovaps)
}

/// Whether it leaves the upper half of a vector of 128 bits zero.
fn loads_eight_bytes(instruction: &Instruction) -> bool {
    match instruction.mnemonic() {
        Mnemonic::Movq | Mnemonic::Vmovq => true,
        Mnemonic::Movsd | Mnemonic::Vmovsd => instruction.op1_kind() == OpKind::Memory,
        _ => false,
    }
}

fn is_move(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
    has_memory
        && matches!(
            instruction.mnemonic(),
            Vmovups
                | Vmovupd
                | Vmovaps
                | Vmovapd
                | Vmovdqu8
                | Vmovdqu16
                | Vmovdqu32
                | Vmovdqu64
                | Vmovdqa32
                | Vmovdqa64
        )
}

/// How many elements a gather or scatter has.
pub fn gathered(instruction: &Instruction) -> Option<u64> {
    let index_bytes = if instruction.vsib()? { 8 } else { 4 };
    let data = instruction.op_register(u32::from(instruction.op0_kind() == OpKind::Memory));
    let elements = data.size().checked_div(instruction.memory_size().size())?;
    Some(elements.min(instruction.memory_index().size() / index_bytes) as u64)
}

/// The part of an instruction's work that is known only when it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Those of this many lanes that its mask has on.
    Lanes(u32),
    /// As many elements as rcx says.
    Repeats,
}

impl Extent {
    pub fn of(instruction: &Instruction) -> Option<Self> {
        use Mnemonic::*;
        if instruction.is_string_instruction() {
            let is_simple = matches!(
                instruction.mnemonic(),
                Movsb | Movsw | Movsd | Movsq | Stosb | Stosw | Stosd | Stosq
            );
            (is_simple && instruction.has_rep_prefix()).then_some(Self::Repeats)
        } else if instruction.op_mask() == Register::None {
            None
        } else if is_move(instruction) {
            Some(Self::Lanes(instruction.memory_size().element_count() as u32))
        } else {
            Arithmetic::of(instruction).map(|arithmetic| Self::Lanes(arithmetic.lanes as u32))
        }
    }
}

/// A floating-point instruction. Comparisons, conversions, minima and maxima are not.
struct Arithmetic {
    /// The count of instructions that it adds to.
    class: Count,
    /// The count of FLOPs that it adds to.
    flops: Count,
    lanes: u64,
    flops_per_lane: u64,
}

impl Arithmetic {
    fn lane(&self) -> Work {
        let mut work = Work::default();
        work[self.flops] = self.flops_per_lane;
        work[Count::FmaFlops] = if self.class == Count::Fmas { self.flops_per_lane } else { 0 };
        work
    }

    /// Mnemonics are regular enough to be read: an operation, `s`calar or `p`acked, and a type.
    fn of(instruction: &Instruction) -> Option<Self> {
        use Count::*;
        let name = format!("{:?}", instruction.mnemonic()).to_lowercase();
        if let Some(class) = x87_class(&name) {
            return Some(Self { class, flops: X87, lanes: 1, flops_per_lane: 1 });
        }
        let name = name.strip_prefix('v').unwrap_or(&name);
        let (operation, suffix) = name.split_at_checked(name.len().checked_sub(2)?)?;
        let bytes = instruction.op0_register().size() as u64;
        let packed =
            |counts: [Count; 3]| counts.get((bytes / 16).checked_ilog2()? as usize).copied();
        let (flops, lanes) = match suffix {
            "sh" => (Fp16Scalar, 1),
            "ss" => (Fp32Scalar, 1),
            "sd" => (Fp64Scalar, 1),
            "ph" => (Fp16Vector, bytes / 2),
            "ps" => (packed([Fp32In128, Fp32In256, Fp32In512])?, bytes / 4),
            "pd" => (packed([Fp64In128, Fp64In256, Fp64In512])?, bytes / 8),
            _ => return None,
        };
        let (class, flops_per_lane) = match operation.trim_end_matches(|c: char| c.is_ascii_digit())
        {
            "add" | "sub" | "addsub" | "hadd" | "hsub" => (Adds, 1),
            "mul" | "rcp" | "rsqrt" => (Multiplies, 1),
            "div" | "sqrt" => (Divides, 1),
            "fmadd" | "fmsub" | "fnmadd" | "fnmsub" | "fmaddsub" | "fmsubadd" => (Fmas, 2),
            "dpbf" => {
                return Some(Self { class: Fmas, flops: Fp16Vector, lanes, flops_per_lane: 4 });
            }
            "dp" => {
                let parts = bytes / 16;
                let each = 16 * lanes / bytes;
                let products = u64::from(instruction.immediate8() >> 4) % (1 << each);
                let flops_per_lane = (2 * u64::from(products.count_ones())).saturating_sub(1);
                return Some(Self { class: Multiplies, flops, lanes: parts, flops_per_lane });
            }
            _ => return None,
        };
        Some(Self { class, flops, lanes, flops_per_lane })
    }
}

fn x87_class(name: &str) -> Option<Count> {
    let operation = name.strip_prefix("fi").or(name.strip_prefix('f'))?;
    match operation.trim_end_matches(['p', 'r']) {
        "add" | "sub" => Some(Count::Adds),
        "mul" => Some(Count::Multiplies),
        "div" | "sqrt" => Some(Count::Divides),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use gable_rewrite::iced_x86::Decoder;
    use proptest::prelude::*;

    use super::Count::*;
    use super::*;

    fn decode(bytes: &[u8]) -> Instruction {
        Decoder::new(64, bytes, 0).decode()
    }

    fn only(counts: &[(Count, u64)]) -> Work {
        let mut work = Work::default();
        counts.iter().for_each(|&(count, value)| work[count] = value);
        work
    }

    /// The bytes are from GNU as.
    #[test]
    fn instructions_do_what_the_manual_says() {
        type Case<'a> = (&'a str, &'a [u8], &'a [(Count, u64)]);
        #[rustfmt::skip]
        let cases: [Case<'_>; 13] = [
            ("addsd xmm0, [rax]", b"\xf2\x0f\x58\x00", &[(Adds, 1), (Fp64Scalar, 1), (Loads, 1), (LoadBytes, 8)]),
            ("sqrtps xmm0, xmm1", b"\x0f\x51\xc1", &[(Divides, 1), (Fp32In128, 4)]),
            ("vfmadd231pd ymm0, ymm1, ymm2", b"\xc4\xe2\xf5\xb8\xc2", &[(Fmas, 1), (Fp64In256, 8), (FmaFlops, 8)]),
            ("vmulps zmm0, zmm1, [rax]{1to16}", b"\x62\xf1\x74\x58\x59\x00", &[(Multiplies, 1), (Fp32In512, 16), (Loads, 1), (LoadBytes, 4)]),
            ("dpps xmm0, xmm1, 0x71", b"\x66\x0f\x3a\x40\xc1\x71", &[(Multiplies, 1), (Fp32In128, 5)]),
            ("fsubrp", b"\xde\xe1", &[(Adds, 1), (X87, 1)]),
            ("maxsd xmm0, xmm1", b"\xf2\x0f\x5f\xc1", &[]),
            ("paddsw xmm0, xmm1", b"\x66\x0f\xed\xc1", &[]),
            ("lea rax, [rcx]", b"\x48\x8d\x01", &[]),
            ("inc dword [rax]", b"\xff\x00", &[(Loads, 1), (LoadBytes, 4), (Stores, 1), (StoreBytes, 4)]),
            ("call [rax]", b"\xff\x10", &[(Branches, 1), (Loads, 1), (LoadBytes, 8), (Stores, 1), (StoreBytes, 8)]),
            ("vmovntpd [rax], ymm0", b"\xc5\xfd\x2b\x00", &[(Stores, 1), (StoreBytes, 32), (StreamedBytes, 32)]),
            ("vgatherdpd ymm0, [rax+8*xmm1], ymm2", b"\xc4\xe2\xed\x92\x04\xc8", &[(Loads, 4), (LoadBytes, 32)]),
        ];
        for (text, bytes, counts) in cases {
            let expected = only(&[counts, &[(Instructions, 1)]].concat());
            assert_eq!(
                Work::of(&decode(bytes), &mut InstructionInfoFactory::new()),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn only_a_product_that_is_added_can_be_fused() {
        // mulsd xmm0, xmm1; addsd xmm2, xmm0; addsd xmm0, xmm3; movsd xmm0, [rax]
        let [multiply, add_it, add_to_it, load] =
            [b"\xf2\x0f\x59\xc1", b"\xf2\x0f\x58\xd0", b"\xf2\x0f\x58\xc3", b"\xf2\x0f\x10\x00"]
                .map(|bytes| decode(bytes));
        let pairs = |block: &[Instruction]| {
            Work::of_block(block, &mut InstructionInfoFactory::new())[FusablePairs]
        };
        assert_eq!(pairs(&[multiply, add_it, multiply, add_to_it, add_it]), 2);
        assert_eq!(pairs(&[add_to_it, multiply, load, add_it]), 0);
    }

    #[test]
    fn a_loop_shows_what_it_hands_on_and_how_it_walks_memory() {
        const LOAD: &[u8] = b"\xf2\x0f\x10\x08"; // movsd xmm1, [rax]
        const SCALE: &[u8] = b"\xf2\x0f\x59\xc2"; // mulsd xmm0, xmm2
        const SUM: &[u8] = b"\xf2\x0f\x58\xc1"; // addsd xmm0, xmm1
        const STORE: &[u8] = b"\xf2\x0f\x11\x00"; // movsd [rax], xmm0
        const NEXT: &[u8] = b"\x48\x83\xc0\x08"; // add rax, 8
        const NEXT_ROW: &[u8] = b"\x48\x01\xd0"; // add rax, rdx
        const NEXT_LINE: &[u8] = b"\x48\x83\xc0\x40"; // add rax, 64
        const CHASE: &[u8] = b"\x48\x8b\x40\x08"; // mov rax, [rax + 8]
        let cases: [(&[&[u8]], _); 7] = [
            (&[LOAD, SUM, NEXT], [1, 0, 0]),
            (&[LOAD, SCALE, SUM, NEXT], [0, 2, 0]),
            (&[LOAD, SUM, STORE, NEXT], [0, 1, 0]),
            (&[b"\xf2\x0f\x10\x00", SCALE, SUM, STORE, NEXT], [0, 0, 0]),
            (&[LOAD, SUM, NEXT_ROW], [1, 0, 1]),
            (&[LOAD, SUM, NEXT_LINE], [1, 0, 1]),
            (&[LOAD, SUM, CHASE], [1, 0, 0]),
        ];
        for (body, expected) in cases {
            let mut code = body.concat();
            code.extend([0x75, (-2 - code.len() as i8) as u8]);
            let block = Vec::from_iter(Decoder::new(64, &code, 0));
            let work = Work::of_block(&block, &mut InstructionInfoFactory::new());
            assert_eq!(
                [InSums, InRecurrences, Strided].map(|count| work[count]),
                expected,
                "{body:x?}"
            );
        }
    }

    #[test]
    fn masks_and_repeats_are_left_for_when_it_runs() {
        type Case<'a> = (&'a [u8], Extent, &'a [(Count, u64)], &'a [(Count, u64)]);
        #[rustfmt::skip]
        let cases: [Case<'_>; 3] = [
            // vfmadd231pd zmm0{k1}, zmm1, zmm2
            (b"\x62\xf2\xf5\x49\xb8\xc2", Extent::Lanes(8), &[(Fmas, 1)], &[(Fp64In512, 2), (FmaFlops, 2)]),
            // vmovups [rax]{k1}, ymm0
            (b"\x62\xf1\x7c\x29\x11\x00", Extent::Lanes(8), &[(Stores, 1)], &[(StoreBytes, 4)]),
            // rep movsq
            (b"\xf3\x48\xa5", Extent::Repeats, &[], &[(LoadBytes, 8), (StoreBytes, 8)]),
        ];
        for (bytes, extent, each_time, each_unit) in cases {
            let instruction = decode(bytes);
            let factory = &mut InstructionInfoFactory::new();
            assert_eq!(Extent::of(&instruction), Some(extent));
            assert_eq!(
                Work::of(&instruction, factory),
                only(&[each_time, &[(Instructions, 1)]].concat())
            );
            assert_eq!(Work::of_unit(&instruction, factory), only(each_unit));
        }
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(4096))]

        #[test]
        fn any_instruction_has_flops_only_if_it_has_a_class(
            prefix in prop::sample::select(vec![&b""[..], b"\x0f", b"\x66\x0f", b"\xc5", b"\xc4\xe2", b"\x62\xf2"]),
            rest: [u8; 12],
        ) {
            let work = Work::of(&decode(&[prefix, &rest].concat()), &mut InstructionInfoFactory::new());
            let classes = work[Adds] + work[Multiplies] + work[Fmas] + work[Divides];
            prop_assert!(classes <= 1 && work.flops() <= 64 * classes);
        }
    }
}
