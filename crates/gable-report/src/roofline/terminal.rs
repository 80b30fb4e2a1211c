//! The scene in Braille dots, with its legend and a table of its points.

use super::scene::{Axis, Scene, Subject, ticks};
use crate::ColumnKind::{Name, Number};
use crate::{Block, Cell, Document, Span, Style};

const ROWS: usize = 20;
const MARGIN: usize = 8;
const COLUMNS: std::ops::RangeInclusive<usize> = 24..=100;
/// The marker and colour of each level. No device has both L3 and LDS.
const LEVELS: [(char, Style); 5] = [
    ('●', Style::Accent),
    ('◆', Style::Bad),
    ('■', Style::Good),
    ('▲', Style::Warning),
    ('◆', Style::Bad),
];
const BLANK: u32 = '\u{2800}' as u32;
/// The bit of each dot in a Braille character, by row and column.
const DOTS: [[u32; 2]; 4] = [[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]];

/// Adds the plot after the last roofline table of the document, or else at its end.
pub fn add_plot(document: &mut Document, scene: &Scene, width: usize) {
    let blocks = &mut document.blocks;
    let is_roofline = |block: &Block| matches!(block, Block::Heading { level: 1, text } if text.starts_with("4. "));
    let place = blocks.iter().rposition(is_roofline).and_then(|panel| {
        (panel + 1..blocks.len())
            .find(|next| matches!(blocks[*next], Block::Heading { level: 1, .. }))
    });
    let place = place.unwrap_or(blocks.len());
    blocks.splice(place..place, plot(scene, width).blocks);
}

fn plot(scene: &Scene, width: usize) -> Document {
    let mut document = Document::default();
    document.heading(2, scene.title());
    let columns = width.saturating_sub(MARGIN + 6).clamp(*COLUMNS.start(), *COLUMNS.end());
    document.blocks.push(Block::Drawing(Canvas::of(scene, columns).framed()));
    let legend = scene.lines.iter().map(|line| {
        let (mark, style) = line.level.map_or(('⠤', Style::Plain), |level| LEVELS[level]);
        (style.span(mark), line.label.clone())
    });
    document.blocks.push(Block::Fields(legend.collect()));
    if !scene.subjects.is_empty() {
        add_points(&mut document, scene);
    }
    for note in &scene.notes {
        document.paragraph(Style::Faint, note);
    }
    document
}

pub(super) fn add_points(document: &mut Document, scene: &Scene) {
    let mut columns = vec![Number.titled("#"), Name.titled("Kernel"), Number.titled("Rate")];
    let title = |index: usize, label: &str| format!("{} AI {label}", LEVELS[index].0);
    columns.extend(scene.levels.iter().map(|level| Number.titled(title(level.index, level.label))));
    let row = |subject: &Subject| {
        let note = subject.absence.as_ref().map(|why| format!("not plotted: {why}"));
        let rate = Cell {
            note,
            number: subject.gflops,
            ..Cell::text(subject.rate.as_deref().unwrap_or(Cell::UNKNOWN))
        };
        let mut row = vec![Cell::text(&subject.tag), Cell::text(&subject.full_name), rate];
        row.extend(
            scene.levels.iter().map(|level| Cell::text(subject.intensity(level).unwrap_or("-"))),
        );
        row
    };
    document.table(columns, scene.subjects.iter().map(row));
}

struct Canvas<'a> {
    scene: &'a Scene,
    columns: usize,
    cells: Vec<Vec<(char, Style)>>,
}

impl<'a> Canvas<'a> {
    fn of(scene: &'a Scene, columns: usize) -> Self {
        let mut canvas =
            Self { scene, columns, cells: vec![vec![(' ', Style::Plain); columns]; ROWS] };
        for line in &scene.lines {
            canvas.draw_line(
                scene.ends(line),
                line.level.map_or(Style::Plain, |level| LEVELS[level].1),
            );
        }
        // Markers come first and longer kernels last, so that nothing hides what matters more.
        let markers = || {
            scene
                .subjects
                .iter()
                .flat_map(|one| one.markers.iter().map(move |marker| (one, marker)))
        };
        for (_, marker) in markers().rev() {
            let (x, y) = canvas.dot((marker.x, marker.y));
            canvas.cells[y / 4][x / 2] = LEVELS[marker.level];
        }
        for (subject, marker) in markers() {
            canvas.draw_tag((marker.x, marker.y), &subject.tag);
        }
        canvas
    }

    /// The dot's column and row; a character holds two by four.
    fn dot(&self, (x, y): (f64, f64)) -> (usize, usize) {
        let scaled = |value: f64, from: f64, to: f64, dots: usize| {
            (((value - from) / (to - from)).clamp(0.0, 1.0) * (dots - 1) as f64).round() as usize
        };
        let Axis { low: left, high: right } = self.scene.x;
        let Axis { low: bottom, high: top } = self.scene.y;
        (scaled(x, left, right, 2 * self.columns), scaled(y, top, bottom, 4 * ROWS))
    }

    fn draw_line(&mut self, [from, to]: [(f64, f64); 2], style: Style) {
        let steps = 4 * self.columns;
        for share in (0..=steps).map(|step| step as f64 / steps as f64) {
            let (x, y) =
                self.dot((from.0 + share * (to.0 - from.0), from.1 + share * (to.1 - from.1)));
            let cell = &mut self.cells[y / 4][x / 2];
            let dots = u32::from(cell.0).max(BLANK) | DOTS[y % 4][x % 2];
            *cell = (char::from_u32(dots).unwrap_or(' '), style);
        }
    }

    /// Right of its marker, if there is room.
    fn draw_tag(&mut self, place: (f64, f64), tag: &str) {
        let (x, y) = self.dot(place);
        let is_free = |(mark, _): &(char, Style)| *mark == ' ' || u32::from(*mark) >= BLANK;
        let room = self.cells[y / 4].get_mut(x / 2 + 1..x / 2 + 1 + tag.len());
        if let Some(room) = room.filter(|room| room.iter().all(is_free)) {
            room.iter_mut().zip(tag.chars()).for_each(|(cell, mark)| *cell = (mark, Style::Strong));
        }
    }

    /// The rows, with both axes around them.
    fn framed(&self) -> Vec<Vec<Span>> {
        let Scene { x, y, titles, .. } = self.scene;
        let mut margins = vec![format!("{:MARGIN$} │", ""); ROWS];
        for (power, label) in ticks(*y, ROWS / 2) {
            margins[self.dot((0.0, power)).1 / 4] = format!("{label:>MARGIN$} ┤");
        }
        let mut lines = vec![vec![Style::Faint.span(titles.y)]];
        lines.extend(margins.into_iter().zip(&self.cells).map(|(margin, row)| {
            let runs = row.chunk_by(|a, b| a.1 == b.1);
            let runs =
                runs.map(|run| run[0].1.span(run.iter().map(|cell| cell.0).collect::<String>()));
            [Style::Faint.span(margin)].into_iter().chain(runs).collect()
        }));

        let mut axis = vec!['─'; self.columns];
        let mut labels = String::new();
        for (power, label) in ticks(*x, self.columns / 8) {
            let column = self.dot((power, 0.0)).0 / 2;
            axis[column] = '┬';
            labels = format!("{labels:0$}{label}", MARGIN + 2 + column - label.len() / 2);
        }
        let axis = format!("{:MARGIN$} └{}", "", String::from_iter(axis));
        let title = format!("{:>1$}", titles.x, MARGIN + 2 + self.columns);
        lines.extend([axis, labels, title].map(|text| vec![Style::Faint.span(text)]));
        lines
    }
}
