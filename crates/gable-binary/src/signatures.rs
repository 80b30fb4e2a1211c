//! The types that functions take and return, from debug information.

use std::borrow::Cow;

use foldhash::HashMap;
use gimli::{AttributeValue, DwAt, Dwarf, DwarfSections, EndianSlice, LittleEndian, UnitOffset};
use object::{Object, ObjectSection};

use crate::binary::Binary;
use crate::debug_files;
use crate::frame_table::Bytes;

/// No real type or chain of declarations is deeper, and a damaged one may have no end.
const MOST_DEPTH: usize = 16;

type Unit<'a> = gimli::Unit<Bytes<'a>>;
type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;
/// The number of a unit, and an entry in it.
type Place = (usize, UnitOffset);

/// A function's types, as C spells them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    /// What it returns.
    pub result: String,
    /// What it takes.
    pub parameters: Vec<String>,
}

struct Types<'a> {
    dwarf: Dwarf<Bytes<'a>>,
    units: Vec<Unit<'a>>,
    /// For each unit. With `-g1` there are none, and a missing one does not mean `void`.
    has_types: Vec<bool>,
}

/// The signatures, by address, of the functions that the debug information describes and that
/// `is_wanted`.
pub fn signatures(binary: &Binary, is_wanted: impl Fn(u64) -> bool) -> HashMap<u64, Signature> {
    let separate = binary
        .elf()
        .section_by_name(".debug_info")
        .is_none()
        .then(|| debug_files::separate(binary))
        .flatten();
    let elf = separate.as_ref().unwrap_or(binary).elf();
    let Ok(sections) = DwarfSections::load(|id| {
        let data = elf.section_by_name(id.name()).and_then(|at| at.uncompressed_data().ok());
        Ok::<Cow<'_, [u8]>, std::convert::Infallible>(data.unwrap_or_default())
    });
    let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
    let mut headers = dwarf.units();
    let units = std::iter::from_fn(|| headers.next().ok()?).filter_map(|at| dwarf.unit(at).ok());
    let units: Vec<_> = units.collect();
    let types = Types { has_types: units.iter().map(has_types).collect(), units, dwarf };
    let mut found = HashMap::default();
    for (number, unit) in types.units.iter().enumerate() {
        let mut entries = unit.entries();
        while let Ok(Some(entry)) = entries.next_dfs() {
            let is_function = entry.tag() == gimli::DW_TAG_subprogram;
            let mut ranges =
                is_function.then(|| types.dwarf.die_ranges(unit, entry).ok()).flatten();
            let starts = std::iter::from_fn(|| Some(ranges.as_mut()?.next().ok()??.begin));
            for start in starts.filter(|&start| is_wanted(start)) {
                found.extend(types.signature((number, entry.offset())).map(|at| (start, at)));
            }
        }
    }
    found
}

fn has_types(unit: &Unit<'_>) -> bool {
    let mut entries = unit.entries();
    let mut tags = std::iter::from_fn(|| Some(entries.next_dfs().ok()??.tag()));
    tags.any(|tag| tag == gimli::DW_TAG_base_type || tag == gimli::DW_TAG_pointer_type)
}

impl<'a> Types<'a> {
    fn entry(&self, (unit, offset): Place) -> Option<Entry<'a>> {
        self.units[unit].entry(offset).ok()
    }

    /// `None` if the entry has no such attribute, and `Some(None)` if it leads out of this file.
    fn follow(&self, place: Place, name: DwAt) -> Option<Option<Place>> {
        Some(match self.entry(place)?.attr_value(name)? {
            AttributeValue::UnitRef(offset) => Some((place.0, offset)),
            AttributeValue::DebugInfoRef(offset) => {
                let mut units = self.units.iter().enumerate();
                units
                    .find_map(|(number, unit)| Some((number, offset.to_unit_offset(&unit.header)?)))
            }
            _ => None,
        })
    }

    /// The type of a function, a parameter or a derived type; a copy leaves it to its original.
    fn type_of(&self, place: Place, depth: usize) -> Option<String> {
        let depth = depth.checked_sub(1)?;
        if let Some(found) = self.follow(place, gimli::DW_AT_type) {
            return self.spell(found?, depth);
        }
        let origins = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
        match origins.into_iter().find_map(|name| self.follow(place, name)) {
            Some(origin) => self.type_of(origin?, depth),
            None => self.has_types[place.0].then(|| "void".into()),
        }
    }

    fn spell(&self, place: Place, depth: usize) -> Option<String> {
        let entry = self.entry(place)?;
        if let Some(name) = entry.attr_value(gimli::DW_AT_name) {
            let name = self.dwarf.attr_string(&self.units[place.0], name).ok()?;
            return Some(name.to_string_lossy().into_owned());
        }
        let suffix = match entry.tag() {
            gimli::DW_TAG_pointer_type => "*",
            gimli::DW_TAG_reference_type => "&",
            gimli::DW_TAG_rvalue_reference_type => "&&",
            gimli::DW_TAG_const_type => " const",
            gimli::DW_TAG_volatile_type => " volatile",
            gimli::DW_TAG_restrict_type | gimli::DW_TAG_atomic_type => "",
            gimli::DW_TAG_array_type => "[]",
            gimli::DW_TAG_subroutine_type => "()",
            _ => return Some("(unnamed)".into()),
        };
        Some(self.type_of(place, depth)? + suffix)
    }

    fn signature(&self, place: Place) -> Option<Signature> {
        let mut tree = self.units[place.0].entries_tree(Some(place.1)).ok()?;
        let mut children = tree.root().ok()?.children();
        let mut parameters = Vec::new();
        while let Some(child) = children.next().ok()? {
            match child.entry().tag() {
                gimli::DW_TAG_formal_parameter => {
                    parameters.push(self.type_of((place.0, child.entry().offset()), MOST_DEPTH)?)
                }
                gimli::DW_TAG_unspecified_parameters => parameters.push("...".into()),
                _ => {}
            }
        }
        Some(Signature { result: self.type_of(place, MOST_DEPTH)?, parameters })
    }
}
