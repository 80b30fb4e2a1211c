//! Packing the events of probes, and pairing them.

use gable_wire::probes::Kind::{self, *};
use gable_wire::probes::{Event, MOST_PACKED_BYTES, Packing, Row, Tally};
use proptest::prelude::*;

/// The calls, the ticks and the own ticks of probes 1 to 3, after events that are a tick apart.
fn totals(events: &[(Kind, u32, u32)]) -> [[u64; 3]; 3] {
    let mut rows = [Row::default(); 8];
    let mut tally = Tally { rows: &mut rows, depth: 0, now: 0 };
    for (ticks, &(kind, probe, stack)) in (1..).zip(events) {
        tally.add(Event { word: kind.word(probe), stack, ticks });
    }
    assert_eq!(tally.depth, 0);
    [1, 2, 3].map(|probe| rows[probe].total).map(|total| [total.calls(), total.sum, total.own])
}

#[test]
fn the_stack_pointer_ends_calls_that_never_returned() {
    let caught_here =
        [(Enter, 1, 90), (Enter, 2, 80), (Enter, 2, 70), (Resume, 1, 81), (Exit, 1, 90)];
    assert_eq!(totals(&caught_here), [[1, 4, 2], [2, 2, 2], [0; 3]]);
    let caught_elsewhere = [(Enter, 1, 90), (Enter, 2, 80), (Enter, 3, 80), (Exit, 1, 90)];
    assert_eq!(totals(&caught_elsewhere), [[1, 3, 1], [1, 1, 1], [1, 1, 1]]);
}

#[test]
fn a_handler_on_a_higher_stack_ends_nothing() {
    let events = [
        (Enter, 1, 90),
        (Enter, 2, 9000),
        (Enter, 3, 8990),
        (Exit, 3, 8990),
        (Exit, 2, 9000),
        (Exit, 1, 90),
    ];
    assert_eq!(totals(&events), [[1, 5, 2], [1, 3, 2], [1, 1, 1]]);
}

proptest! {
    #![proptest_config(gable_testkit::seeded(256))]

    #[test]
    fn events_come_back_from_every_form(steps in prop::collection::vec(any::<[(i64, u8); 3]>(), 1..30)) {
        let mut writer = Packing::default();
        let mut reader = Packing::default();
        let mut event = Event::default();
        for step in steps {
            let [word, stack, ticks] = step.map(|(value, shift)| value >> (32 + shift % 32));
            event.word = event.word.wrapping_add(word as u32).max(1);
            event.stack = event.stack.wrapping_add(stack as u32);
            event.ticks = event.ticks.wrapping_add_signed(ticks);
            let mut bytes = [0; MOST_PACKED_BYTES];
            let size = writer.pack(event, &mut bytes);
            bytes[size..].fill(0xff);
            prop_assert_eq!((Packing::size(bytes[0]), reader.unpack(&bytes)), (size, event));
        }
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn a_buffer_packs_as_its_events_do(
        steps in prop::collection::vec((-512..512, -64..64, 0..8192i64), 0..100),
        oddities in prop::collection::vec((0..100usize, 0..5), 0..3),
    ) {
        let mut event = Event { word: 1 << 20, stack: 100, ticks: (1 << 32) - 100_000 };
        let mut events = Vec::new();
        for (place, (word, stack, ticks)) in steps.into_iter().enumerate() {
            // Each is just too much for the shortest form.
            let oddity = oddities.iter().find(|oddity| oddity.0 == place).map(|oddity| oddity.1);
            let (word, stack, ticks) = match oddity {
                Some(0) => (512, stack, ticks),
                Some(1) => (word, -65, ticks),
                Some(2) => (word, stack, 8192),
                Some(3) => (word, stack, ticks - (1 << 32)),
                _ => (word, stack, ticks),
            };
            event.word = event.word.wrapping_add_signed(word);
            event.stack = event.stack.wrapping_add_signed(stack);
            event.ticks = event.ticks.wrapping_add_signed(ticks);
            events.push(if oddity == Some(4) { Event::default() } else { event });
        }
        let mut one_by_one = Packing::default();
        let mut expected = Vec::<u8>::new();
        for event in events.iter().filter(|event| event.word != 0) {
            let mut bytes = [0; MOST_PACKED_BYTES];
            let size = one_by_one.pack(*event, &mut bytes);
            expected.extend(&bytes[..size]);
        }
        let mut output = vec![0; events.len() * MOST_PACKED_BYTES];
        let size = Packing::default().pack_all(&events, &mut output);
        prop_assert_eq!(&output[..size], expected);
    }

    #[test]
    fn whatever_happens_each_beginning_is_counted_once(
        events in prop::collection::vec((0..6usize, 1..4u32, 0..600u32), 0..8),
    ) {
        let kinds = [Exit, ExitLoop, Resume, Thread, Enter, EnterLoop];
        let mut events: Vec<_> = events.into_iter().map(|(kind, probe, stack)| (kinds[kind], probe, stack)).collect();
        events.push((Thread, 0, 0));
        let beginnings = events.iter().filter(|event| matches!(event.0, Enter | EnterLoop));
        prop_assert_eq!(totals(&events).iter().map(|total| total[0]).sum::<u64>(), beginnings.count() as u64);
    }
}
