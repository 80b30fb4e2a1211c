//! What holds a loop of one block back: the values that its rounds hand on, and how it walks memory.

use gable_rewrite::iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

/// An access is strided if the loop uses at most one part in this many of the memory that it passes.
const SPARSE_DIVISOR: u64 = 4;

pub fn reads(access: OpAccess) -> bool {
    matches!(
        access,
        OpAccess::Read | OpAccess::CondRead | OpAccess::ReadWrite | OpAccess::ReadCondWrite
    )
}

pub fn writes(access: OpAccess) -> bool {
    matches!(
        access,
        OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite
    )
}

/// What an instruction does to the floating-point values that it reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Add,
    Multiply,
    Fma,
    Divide,
    Other,
}

/// What one round of a loop needs of the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Carried {
    Nothing,
    /// A running sum or product, whose terms could be taken in any order.
    Sum,
    /// A value that no order of the arithmetic can do without.
    Recurrence,
}

/// Whether a block branches back to its own start.
pub fn is_loop(block: &[Instruction]) -> bool {
    block.first().zip(block.last()).is_some_and(|(first, last)| {
        last.flow_control() == FlowControl::ConditionalBranch
            && last.near_branch_target() == first.ip()
    })
}

/// The vector registers whose values at the start of a round lead to a value, as sets of their
/// numbers: at all, through a sum, and through a product.
#[derive(Clone, Copy, Default)]
struct Origins {
    all: u32,
    added: u32,
    scaled: u32,
}

impl Origins {
    fn and(self, other: Self) -> Self {
        Self {
            all: self.all | other.all,
            added: self.added | other.added,
            scaled: self.scaled | other.scaled,
        }
    }

    fn summed(self) -> Self {
        Self { added: self.all, ..self }
    }

    fn multiplied(self) -> Self {
        Self { scaled: self.all, ..self }
    }
}

/// `operations` has that of each instruction.
pub fn carried(
    block: &[Instruction],
    operations: &[Operation],
    factory: &mut InstructionInfoFactory,
) -> Carried {
    let walks = walks(block, factory);
    let mut values: [_; 32] =
        std::array::from_fn(|it| Origins { all: 1 << it, ..Origins::default() });
    let mut kept = 0;
    for ((instruction, &operation), walk) in block.iter().zip(operations).zip(walks) {
        let info = factory.info(instruction);
        let value = |operand: u32| {
            let register = instruction.op_register(operand);
            let is_read = operand < instruction.op_count() && reads(info.op_access(operand));
            (is_read && register.is_vector_register()).then(|| values[register.number()])
        };
        let joined = |operands: &[u32]| {
            operands.iter().filter_map(|&it| value(it)).fold(Origins::default(), Origins::and)
        };
        let last = instruction.op_count().saturating_sub(1);
        let name = format!("{:?}", instruction.mnemonic());
        let result = match operation {
            Operation::Add => joined(&[0, 1, 2]).summed(),
            Operation::Multiply => joined(&[0, 1, 2]).multiplied(),
            Operation::Fma if name.contains("231") => {
                joined(&[1, 2]).multiplied().and(joined(&[0])).summed()
            }
            Operation::Fma if name.contains("213") => {
                joined(&[0, 1]).multiplied().and(joined(&[2])).summed()
            }
            Operation::Fma => joined(&[0, 2]).multiplied().and(joined(&[1])).summed(),
            Operation::Divide if name.contains("iv") => joined(&[0, 1, 2]).multiplied().summed(),
            Operation::Divide => joined(&[last]).multiplied().summed(),
            // The rest of a register that these keep is no value of the program's.
            Operation::Other if name.contains("ov") || name.contains("vt") => joined(&[last]),
            Operation::Other => joined(&[0, 1, 2]),
        };
        if instruction.op0_register().is_vector_register() && writes(info.op_access(0)) {
            values[instruction.op0_register().number()] = result;
        } else if instruction.op0_kind() == OpKind::Memory && walk != Step::Bytes(0) {
            // Each partial sum goes to a place of its own.
            kept |= result.added;
        }
    }
    let of_register = |(number, value): (usize, Origins)| {
        let has = |set: u32| set >> number & 1 == 1;
        match (has(value.added), has(value.scaled)) {
            (true, is_scaled) if is_scaled || has(kept) => Carried::Recurrence,
            (false, false) => Carried::Nothing,
            _ => Carried::Sum,
        }
    };
    values.into_iter().enumerate().map(of_register).max().unwrap_or(Carried::Nothing)
}

/// How far an integer moves from one round to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Bytes(i64),
    /// The same amount each time, which is known only when the program runs.
    Variable,
    Irregular,
}

impl Step {
    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Bytes(a), Self::Bytes(b)) => Self::Bytes(a.wrapping_add(b)),
            (Self::Irregular, _) | (_, Self::Irregular) => Self::Irregular,
            _ => Self::Variable,
        }
    }

    fn times(self, factor: i64) -> Self {
        if let Self::Bytes(bytes) = self { Self::Bytes(bytes.wrapping_mul(factor)) } else { self }
    }
}

fn number(register: Register) -> Option<usize> {
    register.is_gpr().then(|| register.full_register().number())
}

/// The step of each register that the loop only adds to, and 0 for those that it leaves alone.
fn induction(block: &[Instruction], factory: &mut InstructionInfoFactory) -> [Step; 16] {
    let written = |factory: &mut InstructionInfoFactory, instruction| {
        let used = factory.info(instruction).used_registers().iter();
        Vec::from_iter(used.filter(|it| writes(it.access())).filter_map(|it| number(it.register())))
    };
    let changed = Vec::from_iter(block.iter().flat_map(|it| written(factory, it)));
    let is_fixed = |register| number(register).is_none_or(|it| !changed.contains(&it));
    let mut steps = [Step::Bytes(0); 16];
    for it in block {
        let operands = [it.op1_register(), it.memory_base(), it.memory_index()];
        let amount = match it.try_immediate(1) {
            Ok(amount) => Step::Bytes(amount as i64),
            Err(_) if operands.into_iter().all(is_fixed) => Step::Variable,
            Err(_) => Step::Irregular,
        };
        let moves_on = number(it.memory_base()) == number(it.op0_register());
        let step = match it.mnemonic() {
            Mnemonic::Add => amount,
            Mnemonic::Sub => amount.times(-1),
            Mnemonic::Inc => Step::Bytes(1),
            Mnemonic::Dec => Step::Bytes(-1),
            Mnemonic::Lea if moves_on && it.memory_index() == Register::None => {
                Step::Bytes(it.memory_displacement64() as i64)
            }
            Mnemonic::Lea if moves_on && is_fixed(it.memory_index()) => Step::Variable,
            _ => Step::Irregular,
        };
        written(factory, it).into_iter().for_each(|at| steps[at] = steps[at].plus(step));
    }
    steps
}

/// The step of each instruction's address.
fn walks(block: &[Instruction], factory: &mut InstructionInfoFactory) -> Vec<Step> {
    let basic = induction(block, factory);
    let mut steps = basic;
    let walk = |it: &Instruction| {
        let of = |register: Register| match number(register) {
            Some(number) => steps[number],
            None if register.is_vector_register() => Step::Irregular,
            None => Step::Bytes(0),
        };
        let address =
            of(it.memory_base()).plus(of(it.memory_index()).times(it.memory_index_scale().into()));
        let first = of(it.op0_register());
        // What is loaded from one place is taken to stay the same.
        let second = match it.op1_kind() {
            OpKind::Memory if address != Step::Bytes(0) => Step::Irregular,
            _ => of(it.op1_register()),
        };
        let result = match (it.mnemonic(), it.try_immediate(it.op_count().saturating_sub(1))) {
            (Mnemonic::Mov | Mnemonic::Movsxd, _) => second,
            (Mnemonic::Lea, _) => address,
            (Mnemonic::Add, _) => first.plus(second),
            (Mnemonic::Sub, _) => first.plus(second.times(-1)),
            (Mnemonic::Shl, Ok(bits)) => first.times(1 << (bits % 32)),
            (Mnemonic::Imul, Ok(factor)) => second.times(factor as i64),
            (Mnemonic::Imul, _) if [first, second].contains(&Step::Bytes(0)) => {
                match first.plus(second) {
                    Step::Bytes(0) => Step::Bytes(0),
                    moving => moving.plus(Step::Variable),
                }
            }
            (Mnemonic::Cdqe, _) => steps[0],
            _ => Step::Irregular,
        };
        let used = factory.info(it).used_registers().iter();
        for at in used.filter(|it| writes(it.access())).filter_map(|it| number(it.register())) {
            steps[at] = if basic[at] == Step::Irregular { result } else { basic[at] };
        }
        address
    };
    block.iter().map(walk).collect()
}

/// Whether each instruction reaches memory in steps that leave most of it out, or may do so.
pub fn strided(block: &[Instruction], factory: &mut InstructionInfoFactory) -> Vec<bool> {
    let size = |it: &Instruction| match it.op_kinds().any(|kind| kind == OpKind::Memory) {
        true => it.memory_size().size() as u64,
        false => 0,
    };
    let array = |it: &Instruction| (it.memory_base(), it.memory_index());
    let is_strided = |(it, step): (&Instruction, Step)| {
        // An unrolled loop reaches an array several times, and may load and store one element.
        let alike = block.iter().filter(|other| size(other) > 0 && array(other) == array(it));
        let mut places =
            Vec::from_iter(alike.map(|other| (other.memory_displacement64(), size(other))));
        places.sort_unstable();
        places.dedup();
        let used: u64 = places.iter().map(|(_, bytes)| bytes).sum();
        size(it) > 0
            && match step {
                Step::Bytes(bytes) => bytes.unsigned_abs() >= SPARSE_DIVISOR * used,
                Step::Variable => used < 32,
                Step::Irregular => false,
            }
    };
    block.iter().zip(walks(block, factory)).map(is_strided).collect()
}
