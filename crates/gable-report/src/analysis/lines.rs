//! A kernel's source, annotated with what each line costs, and its instructions.

use std::collections::{BTreeMap, BTreeSet};

use gable_metrics::analysis::{Cost, CostedInstruction, Kernel, Line, Lines};
use gable_model::code::{Bias, Counts, FileText};
use gable_model::stalls::StallKind;
use serde_json::{Value as Json, json};
use unicode_width::UnicodeWidthStr;

use super::Display;
use crate::ColumnKind::{Number, Text};
use crate::names::{at_level, printable, shortened};
use crate::numbers::{counted, percent, scaled};
use crate::{Block, Cell, Column, Document, Span, Style};

/// A terminal shows the lines and instructions with this share, in percent.
const NOTABLE: f64 = 0.5;
/// From this share on they stand out.
const HOT: f64 = 10.0;
const LINES_AROUND: u32 = 2;
const LISTED_INSTRUCTIONS: usize = 12;
/// JSON has this many instructions of a kernel that has no lines.
const JSON_INSTRUCTIONS: usize = 20;
/// Source is not cut to fit the terminal, since any part of a line may be the one that matters.
const LONGEST_LINE: usize = 200;
const TAB: &str = "    ";

/// Why a kernel has no [`Lines`].
pub(crate) const UNSAMPLED: &str = "The recording has no lines or instructions of this kernel. On NVIDIA, \
    one run of `gable profile` samples the kernels that repeat, and --rerun samples all. On AMD, add \
    --pc-sampling. On the CPU, the 30 costliest kernels have lines.";

/// One row of an annotated file.
pub(super) struct SourceRow<'a> {
    pub number: u32,
    /// Whether lines were left out before it.
    pub follows_gap: bool,
    pub text: String,
    /// Its place in [`Lines::lines`], if it has instructions.
    pub line: Option<(usize, &'a Line)>,
}

/// Such as `global memory (long_scoreboard)`.
pub(super) fn stall_text((kind, term): (StallKind, &str)) -> String {
    format!("{} ({term})", kind.name())
}

/// Its disassembly, or else what it does.
pub(super) fn instruction_text(instruction: &CostedInstruction) -> Option<String> {
    instruction
        .text
        .clone()
        .or_else(|| Some(format!("a {}", instruction.operation?.name()).replace("a a", "an a")))
}

/// The source of each kernel, and with `has_instructions` all that are known of those too.
pub fn annotated(kernels: &[&Kernel], has_instructions: bool, display: &Display) -> Document {
    let mut document = Document::default();
    for kernel in kernels {
        let name = at_level(&kernel.name, display.name_level);
        let name = shortened(&[&name], display.width.saturating_sub(6).max(12)).remove(0);
        document.heading(1, format!("{}  {name}", kernel.rank));
        let Some(lines) = &kernel.lines else {
            document.paragraph(Style::Plain, UNSAMPLED);
            continue;
        };
        document.paragraph(Style::Plain, introduction(lines));
        for (path, rows) in files(lines, NOTABLE) {
            document.heading(2, path);
            why_no_text(lines, path).inspect(|why| document.paragraph(Style::Warning, why));
            let (titles, texts) = listing(lines, &rows);
            let mut drawing = vec![titles];
            for (row, text) in rows.iter().zip(texts) {
                drawing.extend(row.follows_gap.then(Vec::new).into_iter().chain([text]));
            }
            document.blocks.push(Block::Drawing(drawing));
        }
        if has_instructions {
            let listed = Vec::from_iter(lines.instructions.iter().filter(is_known));
            document.heading(2, "Instructions");
            add_instructions(&mut document, lines, &listed, !lines.lines.is_empty());
        } else if lines.lines.is_empty() {
            let (listed, _) = costliest(lines, |_| true, LISTED_INSTRUCTIONS);
            document.heading(2, "The costliest instructions");
            add_instructions(&mut document, lines, &listed, false);
        }
    }
    if !has_instructions && kernels.iter().any(|kernel| kernel.lines.is_some()) {
        document.paragraph(
            Style::Faint,
            "Every instruction: --instructions. Another kernel: -k NUMBER.",
        );
    }
    document
}

/// On a CPU, some stand only for the samples of a line.
fn is_known(instruction: &&CostedInstruction) -> bool {
    instruction.offset.is_some() || instruction.text.is_some()
}

/// So many of the chosen instructions, and how many were chosen.
pub(super) fn costliest(
    lines: &Lines,
    is_chosen: impl Fn(&CostedInstruction) -> bool,
    most: usize,
) -> (Vec<&CostedInstruction>, usize) {
    let chosen = lines.instructions.iter().filter(is_known).filter(|it| is_chosen(it));
    let mut chosen = Vec::from_iter(chosen);
    let all = chosen.len();
    chosen.sort_by_key(|it| std::cmp::Reverse(lines.weight(&it.cost)));
    chosen.truncate(most);
    (chosen, all)
}

fn why_rough(bias: Bias) -> &'static str {
    match bias {
        Bias::ShortLaunches => {
            "its launches are short beside the time between samples; --rerun samples a brief run more often"
        }
        Bias::LostStart => {
            "timing it hid the warps that queue at its first instructions; --rerun samples it without timing"
        }
    }
}

/// What the shares are of, and what the kernel waits for.
pub(super) fn introduction(lines: &Lines) -> String {
    let samples = counted(lines.total.samples as usize, "sample", "samples");
    let mut text = match lines.is_sampled() {
        true if lines.total.stalls.is_empty() => format!("Shares are of {samples}."),
        true => format!(
            "Shares are of {samples}. A wait is charged to the instruction that it waits for; \"Here\" is \
             where the samples fell. It waits for {}.",
            waits(lines, 3)
        ),
        false => "Shares are of the instructions that ran, which were counted, and not of time."
            .to_owned(),
    };
    if !lines.is_telling() {
        text += " So few samples say little.";
    }
    if let Some(bias) = lines.bias {
        text += &format!(" The shares are rough, because {}.", why_rough(bias));
    }
    if let Some(why) = &lines.why_no_lines {
        text += &format!(
            " {} lines are unknown, because {why}.",
            if lines.lines.is_empty() { "Its" } else { "Some" }
        );
    }
    text
}

/// Such as `global memory (long_scoreboard) in 80% of the samples, and a barrier (barrier) in 9%`.
pub(super) fn waits(lines: &Lines, most: usize) -> String {
    let share = |count: u64| 100.0 * count as f64 / lines.total.samples as f64;
    let kinds = lines.total.kinds().into_iter().enumerate();
    let notable =
        kinds.take_while(|&(place, (.., count))| place == 0 || place < most && share(count) >= HOT);
    let parts = notable.map(|(place, (kind, term, count))| {
        let whole = if place == 0 { " of the samples" } else { "" };
        format!("{} in {}{whole}", stall_text((kind, term)), percent(share(count)))
    });
    let text = Vec::from_iter(parts).join(", and for ");
    if text.is_empty() { StallKind::Running.name().to_owned() } else { text }
}

pub(super) fn why_no_text(lines: &Lines, path: &str) -> Option<String> {
    Some(match lines.files.get(path)? {
        FileText::Kept(_) => return None,
        FileText::LeftOut => format!("The text of {path} was left out of the recording."),
        FileText::Changed => format!(
            "{path} was written after the code was compiled, so its text is not shown; build and profile again."
        ),
        FileText::Unreadable(why) => format!("The text of {path} could not be read: {why}."),
    })
}

/// For each file, the costliest first, the lines with the `least` share and those around them.
pub(super) fn files(lines: &Lines, least: f64) -> Vec<(&str, Vec<SourceRow<'_>>)> {
    let is_notable = |line: &Line| {
        let here = 100.0 * line.cost.samples_here as f64 / lines.total.samples.max(1) as f64;
        let is_wasteful = line.cost.counts.is_some_and(|it| it.sectors[1] > 0 || it.rounds[1] > 0);
        lines.share(&line.cost).max(here) >= least || is_wasteful
    };
    let notable = Vec::from_iter(lines.lines.iter().filter(|line| is_notable(line)));
    let mut seen = BTreeSet::new();
    let paths = notable.iter().map(|line| &*line.source.file).filter(|&path| seen.insert(path));
    let file = |path| {
        let texts = match lines.files.get(path) {
            Some(FileText::Kept(text)) => Vec::from_iter(text.lines()),
            _ => Vec::new(),
        };
        let own = lines.lines.iter().enumerate().filter(|(_, line)| line.source.file == path);
        let own = BTreeMap::from_iter(own.map(|(place, line)| (line.source.line, (place, line))));
        let around = notable.iter().filter(|line| line.source.file == path).flat_map(|line| {
            let number = line.source.line;
            let near =
                number.saturating_sub(LINES_AROUND).max(1)..=number.saturating_add(LINES_AROUND);
            near.filter(|&near| near as usize <= texts.len()).chain([number])
        });
        let mut previous = None;
        let rows = BTreeSet::from_iter(around).into_iter().map(|number| SourceRow {
            number,
            follows_gap: previous.replace(number).is_some_and(|previous| previous + 1 != number),
            text: texts.get((number as usize).wrapping_sub(1)).unwrap_or(&"").replace('\t', TAB),
            line: own.get(&number).copied(),
        });
        (path, rows.collect())
    };
    paths.map(file).collect()
}

/// The columns that a kernel has for the cost of a line or an instruction.
struct Measures<'a> {
    lines: &'a Lines,
    shown: Vec<Measure>,
}

#[derive(Clone, Copy)]
enum Measure {
    Share,
    Here,
    Stall,
    Executed,
    ExcessSectors,
    Conflicts,
}

impl<'a> Measures<'a> {
    fn of(lines: &'a Lines) -> Self {
        let counts = lines.total.counts.unwrap_or_default();
        let has_stalls = !lines.total.stalls.is_empty();
        let all = [
            (Measure::Share, true),
            (Measure::Here, has_stalls),
            (Measure::Stall, has_stalls),
            (Measure::Executed, counts.executed > 0 && !has_stalls),
            (Measure::ExcessSectors, counts.sectors[1] > 0),
            (Measure::Conflicts, counts.rounds[1] > 0),
        ];
        Self {
            lines,
            shown: all.into_iter().filter_map(|(it, is_shown)| is_shown.then_some(it)).collect(),
        }
    }

    fn columns(&self) -> impl Iterator<Item = Column> {
        self.shown.iter().map(|measure| match measure {
            Measure::Share => Number.titled("Share"),
            Measure::Here => Number.titled("Here"),
            Measure::Stall => Text.titled("Waits for"),
            Measure::Executed => Number.titled("Instructions run"),
            Measure::ExcessSectors => Number.titled("Excess sectors"),
            Measure::Conflicts => Number.titled("Bank conflicts"),
        })
    }

    /// With `has_terms`, a stall has the vendor's term too.
    fn cells(&self, cost: &Cost, has_terms: bool) -> impl Iterator<Item = Cell> {
        let share = |share: f64| match share {
            0.0 => Cell::default(),
            _ => Cell::number(share, percent(share)).styled(if share >= HOT {
                Style::Accent
            } else {
                Style::Plain
            }),
        };
        let wasted = |of: fn(Counts) -> [u64; 2]| match cost.counts.map(of) {
            Some([all, excess]) if excess > 0 => {
                let part = percent(100.0 * excess as f64 / all as f64);
                Cell::number(excess as f64, format!("{} ({part})", scaled(excess as f64, "")))
                    .styled(Style::Warning)
            }
            _ => Cell::default(),
        };
        self.shown.iter().map(move |measure| match measure {
            Measure::Share => share(self.lines.share(cost)),
            Measure::Here => {
                share(100.0 * cost.samples_here as f64 / self.lines.total.samples as f64)
                    .styled(Style::Faint)
            }
            Measure::Stall => match cost.stall().filter(|_| self.lines.share(cost) >= NOTABLE) {
                Some(stall) if has_terms => Cell::text(stall_text(stall)),
                Some((kind, _)) => Cell::text(kind.name()),
                None => Cell::default(),
            },
            Measure::Executed => match cost.executed() as f64 {
                0.0 => Cell::default(),
                count => Cell::number(count, scaled(count, "")),
            },
            Measure::ExcessSectors => wasted(|counts| counts.sectors),
            Measure::Conflicts => wasted(|counts| counts.rounds),
        })
    }
}

/// The titles, and the text of each row. A table would wrap the source, and lose its indentation.
pub(super) fn listing(lines: &Lines, rows: &[SourceRow<'_>]) -> (Vec<Span>, Vec<Vec<Span>>) {
    let measures = Measures::of(lines);
    let columns = Vec::from_iter(measures.columns().chain([Number.titled("Line")]));
    let none = Cost::default();
    let cells = |row: &SourceRow<'_>| {
        let number = Cell::text(row.number).styled(Style::Faint);
        Vec::from_iter(
            measures.cells(row.line.map_or(&none, |(_, line)| &line.cost), false).chain([number]),
        )
    };
    let titles =
        Vec::from_iter(columns.iter().map(|it| Cell::text(&it.title).styled(Style::Strong)));
    let table = Vec::from_iter(rows.iter().map(cells));
    let widest = |at: usize| {
        table.iter().chain([&titles]).map(|row| row[at].text.width()).max().unwrap_or(0)
    };
    let widths = Vec::from_iter((0..columns.len()).map(widest));
    let padded = |cells: &[Cell]| {
        let spans = cells.iter().zip(&columns).zip(&widths).map(|((cell, column), &width)| {
            match column.kind {
                Number => cell.style.span(format!("{:>width$}  ", cell.text)),
                _ => cell.style.span(format!("{:width$}  ", cell.text)),
            }
        });
        Vec::from_iter(spans)
    };
    let indent = |row: &SourceRow<'_>| row.text.bytes().position(|byte| byte != b' ');
    let indent = rows.iter().filter_map(indent).min().unwrap_or(0);
    let mut drawing = Vec::new();
    for (row, cells) in rows.iter().zip(&table) {
        let is_hot = row.line.is_some_and(|(_, line)| lines.share(&line.cost) >= HOT);
        let text = printable(row.text.get(indent..).unwrap_or_default()).into_owned();
        let text = match text.char_indices().nth(LONGEST_LINE) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        };
        drawing.push(
            [padded(cells), vec![if is_hot { Style::Strong } else { Style::Plain }.span(text)]]
                .concat(),
        );
    }
    (padded(&titles), drawing)
}

pub(super) fn add_instructions(
    document: &mut Document,
    lines: &Lines,
    listed: &[&CostedInstruction],
    has_lines: bool,
) {
    let measures = Measures::of(lines);
    let has_causes = listed.iter().any(|it| it.waits_for.is_some());
    let has_versions = lines.instructions.iter().any(|it| it.function > 0);
    let offset = |offset: Option<u64>| {
        offset.map(|it| Cell::number(it as f64, format!("{it:#x}"))).unwrap_or_default()
    };
    let mut columns = vec![Number.titled("Offset")];
    columns.extend(has_versions.then(|| Number.titled("Version")));
    columns.push(Text.titled("Instruction"));
    columns.extend(measures.columns());
    columns.extend(has_causes.then(|| Number.titled("Held up by")));
    columns.extend(has_lines.then(|| Text.titled("Line")));
    let row = |instruction: &&CostedInstruction| {
        let mut row = vec![offset(instruction.offset)];
        row.extend(has_versions.then(|| Cell::text(instruction.function + 1)));
        row.push(Cell::text(instruction_text(instruction).unwrap_or_default()));
        row.extend(measures.cells(&instruction.cost, true));
        row.extend(has_causes.then(|| offset(instruction.waits_for)));
        let chain = instruction
            .chain
            .iter()
            .map(|it| format!("{}:{}", it.file.rsplit('/').next().unwrap_or_default(), it.line));
        row.extend(has_lines.then(|| Cell::text(Vec::from_iter(chain).join(" in "))));
        row
    };
    document.table(columns, listed.iter().map(row));
}

/// The fields of a kernel that come from its [`Lines`].
pub(super) fn add_json(fields: &mut Json, lines: Option<&Lines>) {
    let cost = |lines: &Lines, cost: &Cost, mut fields: Json| {
        let sampled = |count: u64| lines.is_sampled().then_some(count);
        let counted = |of: fn(Counts) -> u64| lines.total.counts.map(|_| cost.counts.map_or(0, of));
        let on_gpu = |count: Option<u64>| {
            count.filter(|_| lines.total.counts.is_some_and(|it| it.sectors[0] + it.rounds[0] > 0))
        };
        fields["samples"] = json!(sampled(cost.samples));
        fields["samples_here"] = json!(sampled(cost.samples_here));
        fields["percent"] = json!(lines.share(cost));
        fields["stall"] = json!(cost.stall().map(|(kind, _)| kind.name()));
        fields["vendor_stall"] = json!(cost.stall().map(|(_, term)| term));
        fields["stalls"] = json!(cost.stalls);
        fields["executed"] = json!(counted(|it| it.executed));
        fields["excess_sectors"] = json!(on_gpu(counted(|it| it.sectors[1])));
        fields["bank_conflicts"] = json!(on_gpu(counted(|it| it.rounds[1])));
        fields
    };
    fields["lines"] = json!([]);
    fields["instructions"] = json!([]);
    fields["samples"] = json!(lines.filter(|it| it.is_sampled()).map(|it| it.total.samples));
    fields["shares_are_rough"] =
        json!(lines.filter(|it| it.is_sampled()).map(|it| it.bias.is_some()));
    fields["no_lines_because"] =
        json!(lines.map_or(Some("it has no samples"), |it| it.why_no_lines.as_deref()));
    let Some(lines) = lines else { return };
    let costly = lines
        .lines
        .iter()
        .filter(|it| it.cost.samples + it.cost.samples_here + it.cost.executed() > 0);
    let line = |line: &Line| {
        let felt_at = line.felt_at.first().map(|(source, _)| source);
        cost(
            lines,
            &line.cost,
            json!({"source": line.source, "text": lines.text(&line.source), "felt_at": felt_at}),
        )
    };
    fields["lines"] = costly.map(line).collect();
    let mut bare = Vec::from_iter(
        lines.instructions.iter().filter(|it| it.line.is_none() && lines.weight(&it.cost) > 0),
    );
    bare.sort_by_key(|it| std::cmp::Reverse(lines.weight(&it.cost)));
    let instruction = |it: &CostedInstruction| {
        cost(lines, &it.cost, json!({"offset": it.offset, "text": instruction_text(it)}))
    };
    fields["instructions"] = bare.into_iter().take(JSON_INSTRUCTIONS).map(instruction).collect();
}
