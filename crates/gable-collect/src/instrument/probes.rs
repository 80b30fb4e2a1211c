//! Where in a function the probes go, and their code.

use gable_rewrite::iced_x86::Register::{RAX, RCX};
use gable_rewrite::{CodeFile, Function, Graph, Loops, Relocated, Site, Skip, Snippet, relocate};
use gable_wire::probes::{FIRST_WORD, HANDLER, Kind};

/// Imports that a `longjmp` comes back through.
const RETURN_TWICE: [&str; 4] = ["setjmp", "_setjmp", "sigsetjmp", "__sigsetjmp"];

/// Copies a function with its probes. It has this `number`, and its loops the ones that follow.
pub fn insert(
    file: &CodeFile<'_>,
    function: &Function,
    number: u32,
    with_loops: bool,
) -> Result<Relocated, Skip> {
    let graph = Graph::new(file, function)?;
    let loops = with_loops.then(|| Loops::new(&graph));
    let loop_of = |block| Some(number + 1 + loops.as_ref()?.of(block)? as u32);
    relocate(&graph, |site, code| {
        let mut probe = |kind: Kind, number: Option<u32>| {
            number.into_iter().for_each(|number| write_probe(code, kind.word(number)));
        };
        match site {
            Site::Entry => {
                probe(Kind::Enter, Some(number));
                probe(Kind::EnterLoop, loop_of(0));
            }
            Site::Edge(from, to) => {
                if graph.import(from).is_some_and(|name| RETURN_TWICE.contains(&name)) {
                    probe(Kind::Resume, loop_of(from).or(Some(number)));
                }
                if loop_of(from) != loop_of(to) {
                    probe(Kind::ExitLoop, loop_of(from));
                    probe(Kind::EnterLoop, loop_of(to));
                }
            }
            Site::Landing(block) => probe(Kind::Resume, loop_of(block).or(Some(number))),
            // This ends any loop too.
            Site::Exit(_) => probe(Kind::Exit, Some(number)),
            Site::Block(_) | Site::Instruction(..) => {}
        }
    })
}

/// Calls the runtime's handler, if it has given one. No instruction here changes a flag.
fn write_probe(code: &mut Snippet, word: u32) {
    const CALL_SIZE: u8 = 16;
    code.below_red_zone(|code| {
        code.push(RCX);
        code.with_data(&[0x48, 0x8b, 0x0d], HANDLER as u32, &[]); // mov rcx, [handler]
        code.bytes(&[0xe3, CALL_SIZE]); // jrcxz past the call
        code.push(RAX);
        code.with_data(&[0x8b, 0x05], FIRST_WORD as u32, &[]); // mov eax, [first word]
        code.bytes(&[0x8d, 0x80]); // lea eax, [rax + word]
        code.bytes(&word.to_le_bytes());
        code.bytes(&[0xff, 0xd1]); // call rcx
        code.pop(RAX);
        code.pop(RCX);
    });
}
