//! Finding the functions of a file, and joining each to its cold parts.

use std::ops::Range;

use foldhash::HashSet;
use gable_binary::{Binary, Symbolizer};
use object::{Object, ObjectSymbol};
use rayon::prelude::*;

use crate::error::{Refusal, Skip};
use crate::image::Image;
use crate::survey::{Survey, is_padding};
use crate::unwind::{Frame, Frames};

/// How a patch will be applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Applier {
    /// To the file, with [`Patch::rewritten_file`](crate::Patch::rewritten_file).
    File,
    /// To a process, with [`Patch::add_on`](crate::Patch::add_on).
    Launch,
}

/// A stretch of one function's code.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub addresses: Range<u64>,
    pub frame: Option<Frame>,
}

/// A function and its cold parts.
#[derive(Clone, Debug)]
pub struct Function {
    /// Where it is entered.
    pub address: u64,
    /// Its symbol, as the file spells it.
    pub symbol: Option<String>,
    /// Whether its symbol is weak, as those of templates and inline functions are.
    pub is_weak: bool,
    /// How many bytes of code it has.
    pub size: u64,
    /// How many instructions it has.
    pub instructions: usize,
    /// Whether other code calls or jumps into the middle of it.
    pub overlaps: bool,
    /// The one with the entry comes first.
    pub(crate) parts: Vec<Part>,
    /// Where other code enters it, apart from its start.
    pub(crate) side_entries: Vec<u64>,
    pub(crate) obstacle: Option<Skip>,
    pub(crate) may_return: bool,
}

impl Function {
    /// Whether this address is in one of its parts.
    pub fn contains(&self, address: u64) -> bool {
        self.parts.iter().any(|part| part.addresses.contains(&address))
    }
}

/// A program or a library whose functions have been found.
pub struct CodeFile<'a> {
    pub(crate) image: Image<'a>,
    pub(crate) frames: Frames<'a>,
    functions: Vec<Function>,
    /// Sorted: the code that other parts or data refer to.
    pub(crate) referred_to: Vec<u64>,
    /// Sorted: the code that is read as data.
    pub(crate) read: Vec<u64>,
    /// Sorted: padding that is never run.
    pub(crate) padding: Vec<Range<u64>>,
    pub(crate) called: HashSet<u64>,
    /// The functions that give a result in the flags.
    pub(crate) flag_results: HashSet<u64>,
    /// A `ret` of the original, through which an add-on calls the loader.
    pub(crate) own_return: Option<u64>,
}

/// The parts of a file, in order, before they are joined into functions.
pub(crate) struct Pieces {
    pub parts: Vec<Part>,
    pub surveys: Vec<Survey>,
    symbols: Vec<Option<String>>,
    /// Whether most of the file's code has unwind entries.
    expects_frames: bool,
}

/// Where the parts of a file are, in order.
pub(crate) struct Parts(pub Vec<Part>);

impl<'a> CodeFile<'a> {
    /// Finds the functions.
    pub fn new(binary: &'a Binary, applier: Applier) -> Result<Self, Refusal> {
        let symbolizer = Symbolizer::new(binary);
        let (mut file, parts) = Self::without_functions(binary, &symbolizer, applier)?;
        let pieces = parts.survey(0..parts.0.len(), &file.image, &symbolizer);
        let (padding, unknown) = pieces.gaps(&file.image);
        file.padding = padding;
        let named = symbolizer.functions().map(|(at, _)| at.start);
        let pointed_at = file.image.pointers.values().filter_map(|pointer| pointer.address);
        let starts = named.chain(pointed_at).collect();
        file.find_functions(&pieces, &unknown, starts, &weak_symbols(binary), applier);
        Ok(file)
    }

    /// This decodes no instruction.
    pub(crate) fn without_functions(
        binary: &'a Binary,
        symbolizer: &Symbolizer,
        applier: Applier,
    ) -> Result<(Self, Parts), Refusal> {
        let image = Image::new(binary)?;
        let frames = Frames::new(binary)?;
        let parts = Parts::new(&image, &frames, symbolizer)?;
        let file = Self {
            own_return: parts.spare_return(&image).filter(|_| applier == Applier::Launch),
            image,
            frames,
            functions: Vec::new(),
            referred_to: Vec::new(),
            read: Vec::new(),
            padding: Vec::new(),
            called: HashSet::default(),
            flag_results: HashSet::default(),
        };
        Ok((file, parts))
    }

    /// `starts` is the code that symbols and data refer to.
    pub(crate) fn find_functions(
        &mut self,
        pieces: &Pieces,
        unknown: &[Survey],
        mut starts: Vec<u64>,
        weak: &HashSet<u64>,
        applier: Applier,
    ) {
        let surveys = || pieces.surveys.iter().chain(unknown);
        let called: HashSet<u64> = surveys().flat_map(|survey| &survey.calls).copied().collect();
        let owners = pieces.owners(&called);
        let hides_caller = |survey: &Survey, wrappers: &HashSet<u64>| {
            let calls_wrapper = survey.calls.iter().any(|callee| wrappers.contains(callee));
            applier == Applier::Launch
                && (calls_wrapper || (survey.calls_loader && self.own_return.is_none()))
        };
        let mut functions = pieces.join(&owners, weak, hides_caller);

        starts.extend(&called);
        let own_jumps = pieces.surveys.iter().zip(&owners).flat_map(|(survey, &owner)| {
            survey.jumps.iter().map(move |&target| (Some(owner), target))
        });
        let unknown_jumps = unknown.iter().flat_map(|survey| &survey.jumps);
        let others = unknown_jumps.chain(&called).map(|&target| (None, target));
        for (source, target) in own_jumps.chain(others) {
            let owner = pieces.at(target).map(|part| owners[part]).filter(|&at| Some(at) != source);
            let function = owner.and_then(|owner| functions[owner].as_mut());
            if let Some(function) = function.filter(|function| function.address != target) {
                function.side_entries.push(target);
                function.overlaps = true;
            }
        }
        starts.extend(surveys().flat_map(|survey| survey.jumps.iter().chain(&survey.labels)));
        self.flag_results = surveys().flat_map(|survey| &survey.flag_results).copied().collect();
        self.read = sorted(surveys().flat_map(|survey| &survey.reads).copied().collect());
        self.functions = functions.into_iter().flatten().collect();
        self.referred_to = sorted(starts);
        self.called = called;
    }

    /// The file.
    pub fn binary(&self) -> &'a Binary {
        self.image.binary
    }

    /// Its functions, by address.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// The function that is entered at `address`.
    pub fn function_at(&self, address: u64) -> Option<&Function> {
        let found = self.functions.binary_search_by_key(&address, |function| function.address);
        found.ok().map(|index| &self.functions[index])
    }
}

fn weak_symbols(binary: &Binary) -> HashSet<u64> {
    let elf = binary.elf();
    let symbols = || elf.symbols().chain(elf.dynamic_symbols());
    let mut weak: HashSet<_> = symbols().filter(|at| at.is_weak()).map(|at| at.address()).collect();
    symbols()
        .filter(|at| at.is_global() && !at.is_weak())
        .for_each(|at| _ = weak.remove(&at.address()));
    weak
}

pub(crate) fn sorted(mut addresses: Vec<u64>) -> Vec<u64> {
    addresses.sort_unstable();
    addresses.dedup();
    addresses
}

/// Those of some sorted addresses that are in a range.
pub(crate) fn within(sorted: &[u64], range: Range<u64>) -> &[u64] {
    let rest = &sorted[sorted.partition_point(|&address| address < range.start)..];
    &rest[..rest.partition_point(|&address| address < range.end)]
}

fn part_at(parts: &[Part], address: u64) -> Option<usize> {
    let index = parts.partition_point(|part| part.addresses.end <= address);
    parts.get(index)?.addresses.contains(&address).then_some(index)
}

impl Parts {
    fn new(image: &Image<'_>, frames: &Frames<'_>, names: &Symbolizer) -> Result<Self, Refusal> {
        let is_code = |part: &Part| {
            let Range { start, end } = part.addresses;
            start < end && image.section_of(start).is_some_and(|section| end <= section.end)
        };
        let framed = frames.all()?.into_iter();
        let framed = framed.map(|(addresses, frame)| Part { addresses, frame: Some(frame) });
        let mut parts: Vec<_> = framed.filter(is_code).collect();
        parts.sort_unstable_by_key(|part| part.addresses.start);
        if parts.windows(2).any(|pair| pair[0].addresses.end > pair[1].addresses.start) {
            return Err(Refusal::Damaged("its unwind entries overlap"));
        }
        let framed = parts.len();
        let mut end = 0;
        for (addresses, _) in names.functions() {
            let next = parts[..framed].partition_point(|at| at.addresses.end <= addresses.start);
            let is_free = next == framed || parts[next].addresses.start >= addresses.end;
            let part = Part { addresses, frame: None };
            if is_free && part.addresses.start >= end && is_code(&part) {
                end = part.addresses.end;
                parts.push(part);
            }
        }
        parts.sort_unstable_by_key(|part| part.addresses.start);
        Ok(Self(parts))
    }

    pub fn at(&self, address: u64) -> Option<usize> {
        part_at(&self.0, address)
    }

    /// The end of `.init` or `.fini`, which is in no function and so is never edited.
    fn spare_return(&self, image: &Image<'_>) -> Option<u64> {
        let mut ends = image.code.iter().map(|section| section.end - 1);
        ends.find(|&last| image.bytes(last..last + 1) == [0xc3] && self.at(last).is_none())
    }

    /// Decodes those at these places, which are in order.
    pub fn survey(
        &self,
        places: impl IntoIterator<Item = usize>,
        image: &Image<'_>,
        names: &Symbolizer,
    ) -> Pieces {
        let parts = Vec::from_iter(places.into_iter().map(|place| self.0[place].clone()));
        let surveys = parts.par_iter().map(|part| Survey::new(image, &part.addresses)).collect();
        let symbols = parts.iter().map(|part| {
            let (symbol, extent) = names.symbol(image.binary, part.addresses.start)?;
            (extent.start == part.addresses.start).then(|| symbol.to_owned())
        });
        let framed = self.0.iter().filter(|part| part.frame.is_some()).count();
        let expects_frames = framed * 2 > self.0.len() && framed > 16;
        Pieces { symbols: symbols.collect(), parts, surveys, expects_frames }
    }
}

impl Pieces {
    fn at(&self, address: u64) -> Option<usize> {
        part_at(&self.parts, address)
    }

    /// What lies between the parts: padding, and code that nothing describes.
    fn gaps(&self, image: &Image<'_>) -> (Vec<Range<u64>>, Vec<Survey>) {
        let mut padding = Vec::new();
        let mut unknown = Vec::new();
        let mut parts = self.parts.iter().zip(&self.surveys).peekable();
        for section in &image.code {
            let mut start = section.start;
            let mut is_run = true;
            loop {
                let next = parts.next_if(|(part, _)| part.addresses.start < section.end);
                let gap = start..next.map_or(section.end, |(part, _)| part.addresses.start);
                if !image.decoder(gap.clone()).into_iter().all(|found| is_padding(&found)) {
                    unknown.push(Survey::new(image, &gap));
                } else if !is_run && !gap.is_empty() {
                    padding.push(gap);
                }
                let Some((part, survey)) = next else { break };
                start = part.addresses.end;
                is_run = survey.runs_on;
            }
        }
        (padding, unknown)
    }

    /// Whether it begins in the middle of some function's work.
    fn is_fragment(&self, index: usize) -> bool {
        self.parts[index].frame.is_some_and(|frame| !frame.starts_as_called)
            || self.symbols[index].as_ref().is_some_and(|symbol| symbol.contains(".cold"))
    }

    /// For each part, the one that its function begins with.
    fn owners(&self, called: &HashSet<u64>) -> Vec<usize> {
        let mut owners: Vec<_> = (0..self.parts.len()).collect();
        let start = |index: usize| self.parts[index].addresses.start;
        let jumps = |from: usize| {
            let targets = self.surveys[from].jumps.iter();
            targets.filter_map(|&target| self.at(target).map(|to| (to, target != start(to))))
        };
        // The cold part of a function with no frame shows itself only by how it is jumped to.
        let is_cold_for = |cold: usize, hot: usize, to_middle: bool| {
            let is_unnamed = self.symbols[cold].is_none() && start(cold) < start(hot);
            let is_entangled = || to_middle || jumps(cold).any(|back| back == (hot, true));
            !called.contains(&start(cold))
                && (self.is_fragment(cold) || (is_unnamed && is_entangled()))
        };
        let mut owns = vec![false; owners.len()];
        for hot in (0..owners.len()).filter(|&hot| !self.is_fragment(hot)) {
            for (cold, to_middle) in jumps(hot) {
                let is_free = owners[cold] == cold && owners[hot] == hot && !owns[cold];
                if is_free && is_cold_for(cold, hot, to_middle) {
                    owners[cold] = hot;
                    owns[hot] = true;
                }
            }
        }
        // These are reached only through a table or by an exception.
        for cold in (0..owners.len()).filter(|&cold| self.is_fragment(cold)) {
            let back =
                jumps(cold).find(|&(hot, to_middle)| to_middle && !self.is_fragment(owners[hot]));
            if let Some((hot, _)) =
                back.filter(|_| owners[cold] == cold && !called.contains(&start(cold)))
            {
                owners[cold] = owners[hot];
            }
        }
        owners
    }

    /// The function that begins with each part, if one does.
    fn join(
        &self,
        owners: &[usize],
        weak: &HashSet<u64>,
        hides_caller: impl Fn(&Survey, &HashSet<u64>) -> bool,
    ) -> Vec<Option<Function>> {
        let wrappers = self.parts.iter().zip(&self.surveys).filter(|at| at.1.jumps_to_loader);
        let wrappers: HashSet<u64> = wrappers.map(|(part, _)| part.addresses.start).collect();
        let obstacle = |index: usize| {
            let frame = self.parts[index].frame;
            let survey = &self.surveys[index];
            if frame.is_some_and(|frame| frame.is_signal_return)
                || (owners[index] == index && self.is_fragment(index))
            {
                Some(Skip::NotCalled)
            } else if frame.is_none() && self.expects_frames && survey.makes_calls {
                // Such as a virtual machine's own routines, which it finds by return address.
                Some(Skip::NoUnwindTable)
            } else {
                hides_caller(survey, &wrappers).then_some(Skip::CallsLoader)
            }
        };
        let mut functions = vec![None; owners.len()];
        let (first, rest): (Vec<_>, Vec<_>) = (0..owners.len()).partition(|&at| owners[at] == at);
        for index in first.into_iter().chain(rest) {
            let part = &self.parts[index];
            let survey = &self.surveys[index];
            let function = functions[owners[index]].get_or_insert_with(|| Function {
                address: part.addresses.start,
                symbol: self.symbols[index].clone(),
                is_weak: weak.contains(&part.addresses.start),
                size: 0,
                instructions: 0,
                overlaps: false,
                parts: Vec::new(),
                side_entries: Vec::new(),
                obstacle: None,
                may_return: false,
            });
            let leaves =
                |&target: &u64| self.at(target).is_none_or(|to| owners[to] != owners[index]);
            function.may_return |=
                survey.may_return || survey.runs_on || survey.jumps.iter().any(leaves);
            function.size += part.addresses.end - part.addresses.start;
            function.instructions += survey.instructions;
            function.obstacle = function.obstacle.or(obstacle(index));
            function.parts.push(part.clone());
        }
        functions
    }
}
