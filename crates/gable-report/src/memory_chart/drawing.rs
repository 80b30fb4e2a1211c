//! The memory chart in box-drawing characters.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Edge, Figure, MemoryChart, Node};
use crate::{Block, Document, Span, Style};

const WIDEST_CHART: usize = 120;
/// Room for the longest label; a value that does not fit beside its label goes below it.
const NARROWEST_LANE: usize = 19;
const LANE_GAP: usize = 1;
/// From a box's edge to its text.
const MARGIN: usize = 2;

impl MemoryChart<'_> {
    /// Adds the drawing, as wide as `width` allows, and the notes that go with it.
    pub fn draw(&self, document: &mut Document, width: usize) {
        let lanes = self.nodes.iter().map(|node| node.lanes.end).max().unwrap_or(1);
        let lane_width = ((width.min(WIDEST_CHART) + LANE_GAP) / lanes)
            .saturating_sub(LANE_GAP)
            .max(NARROWEST_LANE);
        let mut canvas = Canvas { lane_width, lines: Vec::new() };
        for nodes in self.nodes.chunk_by(|a, b| a.level == b.level) {
            let inflows: Vec<_> = self
                .edges
                .iter()
                .filter(|edge| self.nodes[edge.to].level == nodes[0].level)
                .collect();
            canvas.flows(&inflows);
            canvas.boxes(nodes);
        }
        document.blocks.push(Block::Drawing(canvas.into_spans()));

        let counts =
            self.normalisation().map(|unit| format!("Instructions and requests are {unit}. "));
        let hint = "`--view table` gives each figure's id and all its digits.";
        let mut notes: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for figure in self.figures() {
            if let Some(note) = figure.cell().note {
                notes.entry(note).or_default().push(&figure.metric.info.title);
            }
        }
        document.paragraph(Style::Faint, counts.unwrap_or_default() + hint);
        let notes = notes
            .into_iter()
            .map(|(note, titles)| (Span::default(), format!("{note} ({})", titles.join(", "))));
        let notes: Vec<_> = notes.collect();
        document.blocks.extend((!notes.is_empty()).then_some(Block::Fields(notes)));
    }
}

/// It takes every character to be one column wide, as those of the built-in charts are.
struct Canvas {
    lane_width: usize,
    lines: Vec<Vec<(char, Style)>>,
}

impl Canvas {
    fn columns(&self, lanes: Range<usize>) -> Range<usize> {
        let pitch = self.lane_width + LANE_GAP;
        lanes.start * pitch..lanes.end * pitch - LANE_GAP
    }

    fn text_columns(&self, lane: usize) -> Range<usize> {
        let columns = self.columns(lane..lane + 1);
        columns.start + MARGIN..columns.end - MARGIN
    }

    /// Arrows down from the boxes drawn last, each with its figures on its right.
    fn flows(&mut self, edges: &[&Edge<'_>]) {
        let top = self.lines.len();
        for edge in edges {
            let columns = self.text_columns(edge.lane);
            self.figures(&edge.figures, columns.start + MARGIN..columns.end, top);
        }
        let bottom = self.lines.len().max(top + 1) - 1;
        for edge in edges {
            let x = self.text_columns(edge.lane).start;
            self.put(x, top - 1, Style::Faint, "┬");
            (top..bottom).for_each(|y| self.put(x, y, Style::Faint, "│"));
            self.put(x, bottom, Style::Faint, "▼");
        }
    }

    /// The boxes of one level, all of the same height.
    fn boxes(&mut self, nodes: &[Node<'_>]) {
        let top = self.lines.len();
        for node in nodes {
            let mut rest = &node.figures[..];
            for lane in node.lanes.clone() {
                let (here, further) = rest.split_at(rest.len().div_ceil(node.lanes.end - lane));
                self.figures(here, self.text_columns(lane), top + 1);
                rest = further;
            }
        }
        let bottom = self.lines.len().max(top + 1);
        for node in nodes {
            let columns = self.columns(node.lanes.clone());
            let rule = "─".repeat(columns.len() - 2);
            self.put(columns.start, top, Style::Faint, &format!("┌{rule}┐"));
            self.put(columns.start + 1, top, Style::Strong, &format!(" {} ", node.title));
            for y in top + 1..bottom {
                self.put(columns.start, y, Style::Faint, "│");
                self.put(columns.end - 1, y, Style::Faint, "│");
            }
            self.put(columns.start, bottom, Style::Faint, &format!("└{rule}┘"));
        }
    }

    /// Labels on the left and values on the right.
    fn figures(&mut self, figures: &[Figure<'_>], columns: Range<usize>, mut y: usize) {
        for figure in figures {
            let cell = figure.cell();
            let value_width = cell.text.chars().count();
            self.put(columns.start, y, Style::Plain, figure.label);
            y += usize::from(figure.label.len() + 1 + value_width > columns.len());
            let style = if cell.style == Style::Plain { Style::Strong } else { cell.style };
            self.put(columns.end.saturating_sub(value_width), y, style, &cell.text);
            y += 1;
        }
    }

    fn put(&mut self, x: usize, y: usize, style: Style, text: &str) {
        self.lines.resize(self.lines.len().max(y + 1), Vec::new());
        let line = &mut self.lines[y];
        line.resize(line.len().max(x + text.chars().count()), (' ', Style::Plain));
        line[x..]
            .iter_mut()
            .zip(text.chars())
            .for_each(|(place, character)| *place = (character, style));
    }

    fn into_spans(self) -> Vec<Vec<Span>> {
        let span = |run: &[(char, Style)]| {
            run[0].1.span(run.iter().map(|(character, _)| character).collect::<String>())
        };
        self.lines.iter().map(|line| line.chunk_by(|a, b| a.1 == b.1).map(span).collect()).collect()
    }
}
