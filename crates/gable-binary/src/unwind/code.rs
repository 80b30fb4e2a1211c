//! The little that the unwinder needs to know of machine code.

use crate::binary::Binary;

/// How far into a function its stack is looked for being reserved.
const PROLOGUE_BYTES: usize = 48;

/// Whether the instruction that ends at `address` may be a call.
pub fn follows_call(binary: &Binary, address: u64) -> bool {
    let before = address.checked_sub(8).and_then(|start| binary.bytes_at(start)?.first_chunk());
    let Some(before): Option<&[u8; 8]> = before else { return false };
    if cfg!(target_arch = "aarch64") {
        let word = (u64::from_le_bytes(*before) >> 32) as u32;
        // `bl`, or `blr` and its authenticating forms.
        return word >> 26 == 0b10_0101 || word & 0xfeff_f000 == 0xd63f_0000;
    }
    let is_indirect = |length: usize| match before[8 - length..] {
        [0xff, operand, ..] if operand >> 3 & 7 == 2 => {
            let has_index = operand >> 6 != 3 && operand & 7 == 4;
            let base = if has_index {
                before.get(10 - length).map_or(0, |at| at & 7)
            } else {
                operand & 7
            };
            let displacement = match (operand >> 6, base) {
                (0, 5) | (2, _) => 4,
                (1, _) => 1,
                _ => 0,
            };
            length == 2 + usize::from(has_index) + displacement
        }
        _ => false,
    };
    before[3] == 0xe8 || (2..8).any(is_indirect)
}

/// Whether the instruction that ends at `address` may be a call of `function`, in the same file.
pub fn may_call(binary: &Binary, address: u64, function: u64) -> bool {
    let call = address.checked_sub(5).and_then(|start| binary.bytes_at(start)?.first_chunk());
    let Some(&[0xe8, a, b, c, d]) = call.filter(|_| cfg!(target_arch = "x86_64")) else {
        return follows_call(binary, address);
    };
    let target = address.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
    let code = binary.bytes_at(target).unwrap_or_default();
    let code = code.strip_prefix(b"\xf3\x0f\x1e\xfa").unwrap_or(code);
    let is_stub = matches!(code, [0xff, 0x25, ..] | [0xf2, 0xff, 0x25, ..] | [0xe9, ..]);
    target == function || is_stub
}

/// How many bytes the function at `start` first reserves for its variables; 0 if not evident.
pub fn reserved_stack(binary: &Binary, start: u64) -> u64 {
    let code = binary.bytes_at(start).filter(|_| cfg!(target_arch = "x86_64")).unwrap_or_default();
    let mut instructions = code.windows(7).take(PROLOGUE_BYTES);
    let reserved = instructions.find_map(|bytes| match *bytes {
        // `sub rsp, N` in its two lengths, and `add rsp, -128`, which is shorter.
        [0x48, 0x83, 0xec, size, ..] => Some(size.into()),
        [0x48, 0x81, 0xec, a, b, c, d] => Some(u32::from_le_bytes([a, b, c, d])),
        [0x48, 0x83, 0xc4, 0x80, ..] => Some(128),
        _ => None,
    });
    reserved.unwrap_or(0).into()
}
