//! What each architecture can count at once, and what rocprofv3 must be told about its counters.

use gable_model::Device;
use serde_json::{Value, json};

use super::error::AmdError;
use super::table::{CounterTable, Definition};

type Slots = &'static [(&'static str, usize)];

#[rustfmt::skip]
const CDNA: Slots = &[
    ("SQ", 8), ("TA", 2), ("TD", 2), ("TCP", 4), ("TCC", 4), ("CPC", 2), ("CPF", 2), ("SPI", 6),
    ("GRBM", 2), ("GDS", 4),
];
#[rustfmt::skip]
const RDNA: Slots = &[
    ("SQ", 8), ("TA", 2), ("TCP", 4), ("CPC", 2), ("SPI", 6), ("GRBM", 2), ("GCEA", 2),
    ("GL1A", 4), ("GL1C", 4), ("GL2A", 4), ("GL2C", 4),
];
#[rustfmt::skip]
const RADEON: Slots = &[("SQ", 8), ("TA", 2), ("GRBM", 2), ("GL2C", 4)];
#[rustfmt::skip]
const ARCHITECTURES: [(&str, Slots); 14] = [
    ("gfx908", CDNA), ("gfx90a", CDNA), ("gfx940", CDNA), ("gfx941", CDNA), ("gfx942", CDNA),
    ("gfx950", CDNA), ("gfx1150", RDNA), ("gfx1151", RDNA), ("gfx1152", RDNA),
    ("gfx1100", RADEON), ("gfx1101", RADEON), ("gfx1102", RADEON), ("gfx1200", RADEON), ("gfx1201", RADEON),
];

/// The events that the catalogue needs and rocprofv3 does not define, by their number in their
/// block. One that is `absent` has no known number; one that is `unsummed` only lacks its total.
const EVENTS: &str = include_str!("events.csv");

/// How the catalogue names all channels of an L2 counter.
const CHANNELS: &str = "[*]";
/// The sum over cycles of a level, such as the waves in flight.
const ACCUMULATED: &str = "_ACCUM";

/// The counter hardware of one architecture.
#[derive(Clone, Copy, Debug)]
pub struct Hardware {
    arch: &'static str,
    slots: Slots,
}

/// The block whose slots a counter takes.
pub(super) fn block(counter: &str) -> &str {
    let prefix = counter.split('_').next().unwrap_or_default();
    if prefix == "SQC" { "SQ" } else { prefix }
}

/// The level that a counter accumulates, which takes a second slot.
pub(super) fn level(counter: &str) -> Option<&str> {
    counter.strip_suffix(ACCUMULATED)
}

/// Whether the name stands for a column for each L2 channel.
pub(super) fn is_per_channel(counter: &str) -> bool {
    counter.ends_with(CHANNELS)
}

/// The event behind a counter. Its total and its channels come from one slot.
pub(super) fn event(counter: &str) -> &str {
    let endings = [CHANNELS, "_sum", "_avr", "_min", "_max"];
    endings.iter().find_map(|ending| counter.strip_suffix(ending)).unwrap_or(counter)
}

/// The counters of one pass, as rocprofv3 is asked for them.
#[derive(Clone, Debug, Default)]
pub(super) struct Columns {
    /// With each L2 channel on its own.
    pub names: Vec<String>,
    /// Those that rocprofv3 does not know.
    pub definitions: Vec<Definition>,
}

impl Hardware {
    /// That of an architecture such as `gfx942`.
    pub fn of(arch: &str) -> Result<Self, AmdError> {
        let found = ARCHITECTURES.iter().find(|(name, _)| *name == arch);
        let &(arch, slots) =
            found.ok_or_else(|| AmdError::UnknownArchitecture(arch.into(), Self::known()))?;
        Ok(Self { arch, slots })
    }

    fn known() -> String {
        ARCHITECTURES.map(|(name, _)| name).join(", ")
    }

    /// How many counters of a block fit in one pass; 0 if there is no such block.
    pub(super) fn slots(&self, block: &str) -> usize {
        self.slots.iter().find(|(name, _)| *name == block).map_or(0, |&(_, slots)| slots)
    }

    pub(super) fn can_count(&self, counter: &str) -> bool {
        self.slots(block(counter)) > 0 && self.listed(event(counter)) != Some("absent")
    }

    /// The counter's name in rocprofv3. The fabric interface was `EA` and became `EA0`, and gfx908
    /// has some of each.
    pub(super) fn spelling(&self, counter: &str) -> String {
        let rest = ["TCC_EA_", "TCC_EA0_"].iter().find_map(|start| counter.strip_prefix(start));
        let Some(rest) = rest else { return counter.into() };
        let is_old = match self.arch {
            "gfx908" => ["RDREQ", "RDREQ_32B", "WRREQ", "WRREQ_64B"].contains(&event(rest)),
            arch => arch == "gfx90a",
        };
        format!("TCC_EA{}_{rest}", if is_old { "" } else { "0" })
    }

    fn listed(&self, event: &str) -> Option<&'static str> {
        EVENTS.lines().find_map(|line| {
            let (name, rest) = line.split_once(',')?;
            let (number, architectures) = rest.split_once(',')?;
            (name == event && architectures.split(' ').any(|arch| arch == self.arch))
                .then_some(number)
        })
    }

    /// Whether the installed table has the counter, or gable can define it from what is there.
    pub(super) fn is_definable(&self, counter: &str, table: &CounterTable) -> bool {
        let written = level(counter).unwrap_or(event(counter));
        let listed = self.listed(written);
        let event = self.spelling(written);
        let has_event =
            table.has(self.arch, &event) || listed.is_some_and(|it| it.parse::<u32>().is_ok());
        let is_derived =
            is_per_channel(counter) || level(counter).is_some() || counter.ends_with("_sum");
        table.has(self.arch, counter) || has_event && (is_derived || event == counter)
    }

    /// Writes out the channels of `device`, and defines what rocprofv3 lacks. Without its table, that
    /// is what its releases are known to lack.
    pub(super) fn columns(
        &self,
        counters: &[String],
        device: &Device,
        table: Option<&CounterTable>,
    ) -> Columns {
        let spec = |name| device.specs.get(name).map_or(0, |&value| value as usize);
        let banks = spec("l2_banks").max(1);
        let channels = spec("total_l2_chan");
        let mut columns = Columns::default();
        let mut define = |name: &str, fields: Value| {
            let counter = Definition { name: name.to_owned(), arch: self.arch, fields };
            if !columns.definitions.contains(&counter)
                && !table.is_some_and(|it| it.has(self.arch, name))
            {
                columns.definitions.push(counter);
            }
        };
        for counter in counters {
            let written = level(counter).unwrap_or(event(counter));
            let event = self.spelling(written);
            let listed = self.listed(written);
            if let Some(number) = listed.and_then(|number| number.parse::<u32>().ok()) {
                define(&event, json!({"block": block(counter), "event": number}));
            }
            if is_per_channel(counter) {
                for channel in 0..channels {
                    let die = channel / banks;
                    let bank = channel % banks;
                    let place = format!("DIMENSION_XCC=[{die}],DIMENSION_INSTANCE=[{bank}]");
                    let name = format!("{written}[{channel}]");
                    define(&name, json!({"expression": format!("select({event},[{place}])")}));
                    columns.names.push(name);
                }
                continue;
            }
            if level(counter).is_some() {
                define(counter, json!({"expression": format!("accumulate({event},HIGH_RES)")}));
            } else if counter.ends_with("_sum")
                && (listed.is_some() || event != written || table.is_some())
            {
                define(counter, json!({"expression": format!("reduce({event},sum)")}));
            }
            columns.names.push(counter.clone());
        }
        columns
    }
}
