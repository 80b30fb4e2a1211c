//! The scene on paper: the plot, a table of its points, and the kernels' full names.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, TAU};

use super::scene::{Axis, Scene, Subject, ticks};
use super::sheet::{Colour, Font, HEIGHT, Pen, Place, Sheet, WIDTH, bind, encoded};

const INK: Colour = 0x1a202b;
const FAINT: Colour = 0x5d6878;
const RULE: Colour = 0xdde1e7;
const FINE_RULE: Colour = 0xf2f4f6;
/// Each level's colour, and its marker as a polygon: its corners, their radius, the first's angle.
/// Each fits inside the last, since a kernel often has one intensity at several levels.
const LEVELS: [(Colour, u8, f64, f64); 5] = [
    (0x1d5fd1, 24, 5.2, 0.0),
    (0x7a4fd1, 6, 4.9, 0.0),
    (0x0f8a6c, 4, 4.7, FRAC_PI_4),
    (0xc26a00, 3, 3.9, FRAC_PI_2),
    (0xb23a9c, 4, 3.4, 0.0),
];
const TEXT: Pen = Pen { font: Font::Regular, size: 8.5, colour: INK, anchor: 0.0, angle: 0.0 };
const NOTE: Pen = Pen { colour: FAINT, ..TEXT };
const TITLE: Pen = Pen { font: Font::Bold, size: 15.0, ..TEXT };
const NAME: Pen = Pen { font: Font::Mono, size: 8.0, ..TEXT };

const MARGIN: f64 = 36.0;
const ROW: f64 = 12.0;
/// More rows than these continue on the next sheet, so that the plot stays large.
const ROWS_UNDER_PLOT: usize = 12;
const LEFT: f64 = MARGIN + 52.0;
const RIGHT: f64 = WIDTH - MARGIN;
/// The labels of the flat roofs stand right of the plot.
const PLOT_RIGHT: f64 = RIGHT - 174.0;
const TOP: f64 = HEIGHT - MARGIN - 36.0;

/// The plot and, if `with_names`, the sheets of [`legend_pdf`].
pub fn plot_pdf(scene: &Scene, with_names: bool) -> Vec<u8> {
    let rows = (scene.subjects.len() + scene.notes.len()).min(ROWS_UNDER_PLOT);
    let table_top = MARGIN + ROW * (rows + 1) as f64;
    let mut paper = Paper::titled(&scene.title());
    let plot = Plot { scene, bottom: table_top + 46.0 };
    plot.draw_key(&mut paper.sheet);
    plot.draw_axes(&mut paper.sheet);
    plot.draw_diagonals(&mut paper.sheet);
    plot.draw_flat_roofs(&mut paper.sheet);
    plot.draw_markers(&mut paper.sheet);
    paper.y = table_top;
    write_points(&mut paper, scene);
    let mut sheets = paper.finish();
    sheets.extend(with_names.then(|| names(scene)).into_iter().flatten());
    bind(&scene.title(), sheets)
}

/// The full name of each kernel in the plot.
pub fn legend_pdf(scene: &Scene) -> Vec<u8> {
    bind("Kernel names", names(scene))
}

/// Rows of text that continue on a new sheet when one is full.
struct Paper {
    full: Vec<Sheet>,
    sheet: Sheet,
    y: f64,
}

impl Paper {
    fn titled(title: &str) -> Self {
        let mut sheet = Sheet::new();
        sheet.text((MARGIN, HEIGHT - MARGIN - 8.0), TITLE, title);
        Self { full: Vec::new(), sheet, y: TOP + ROW }
    }

    fn next_row(&mut self) -> f64 {
        self.y -= ROW;
        if self.y < MARGIN - 1.0 {
            self.full.push(std::mem::replace(&mut self.sheet, Sheet::new()));
            self.y = HEIGHT - MARGIN;
        }
        self.y
    }

    /// Text of any length, on as many rows as it needs.
    fn write_name(&mut self, tag: &str, text: &str) {
        let columns = ((RIGHT - LEFT) / NAME.width(" ")) as usize;
        for (index, piece) in encoded(text).chunks(columns).enumerate() {
            let y = self.next_row();
            let tag = if index == 0 { tag } else { "" };
            self.sheet.text((LEFT - 10.0, y), Pen { font: Font::Bold, anchor: 1.0, ..TEXT }, tag);
            self.sheet.encoded_text((LEFT, y), NAME, piece);
        }
    }

    fn finish(mut self) -> Vec<Sheet> {
        self.full.push(self.sheet);
        self.full
    }
}

fn names(scene: &Scene) -> Vec<Sheet> {
    let mut paper = Paper::titled("Kernel names");
    for subject in &scene.subjects {
        paper.write_name(&subject.tag, &gable_model::demangled(&subject.full_name));
        paper.y -= ROW / 2.0;
    }
    paper.finish()
}

fn write_points(paper: &mut Paper, scene: &Scene) {
    const COLUMN: f64 = 62.0;
    let rate_right = RIGHT - COLUMN * scene.levels.len() as f64;
    let write_numbers = |paper: &mut Paper, pen: Pen, texts: Vec<String>| {
        for (index, text) in texts.iter().enumerate() {
            let place = (rate_right + COLUMN * index as f64, paper.y);
            paper.sheet.text(place, Pen { anchor: 1.0, ..pen }, text);
        }
    };
    if !scene.subjects.is_empty() {
        let y = paper.next_row();
        paper.sheet.text((LEFT, y), NOTE, "Kernel");
        paper.sheet.line([(LEFT, y - 3.0), (RIGHT, y - 3.0)], RULE, 0.5, false);
        let titles = scene.levels.iter().map(|level| format!("AI {}", level.label));
        write_numbers(paper, NOTE, ["Rate".to_owned()].into_iter().chain(titles).collect());
    }
    for subject in &scene.subjects {
        paper.write_name(&subject.tag, &subject.name);
        if let Some(why) = &subject.absence {
            let text = crate::names::head(&format!("not plotted: {why}"), 100);
            paper.sheet.text((RIGHT, paper.y), Pen { anchor: 1.0, ..NOTE }, &text);
        } else {
            write_numbers(paper, TEXT, numbers(scene, subject));
        }
    }
    for note in &scene.notes {
        let y = paper.next_row();
        paper.sheet.text((LEFT, y), NOTE, note);
    }
}

fn numbers(scene: &Scene, subject: &Subject) -> Vec<String> {
    let intensities = scene.levels.iter().map(|level| subject.intensity(level));
    let texts = [subject.rate.as_deref()].into_iter().chain(intensities);
    texts.map(|text| text.unwrap_or("-").to_owned()).collect()
}

fn draw_marker(sheet: &mut Sheet, (x, y): Place, level: usize) {
    let (colour, corners, radius, first) = LEVELS[level];
    let angles = (0..corners).map(|corner| first + TAU * f64::from(corner) / f64::from(corners));
    let corners = angles.map(|angle| (x + radius * angle.cos(), y + radius * angle.sin()));
    sheet.polygon(&corners.collect::<Vec<_>>(), colour);
}

struct Plot<'a> {
    scene: &'a Scene,
    bottom: f64,
}

impl Plot<'_> {
    fn place(&self, (x, y): (f64, f64)) -> Place {
        let share = |value: f64, Axis { low, high }: Axis| (value - low) / (high - low);
        let height = TOP - self.bottom;
        (
            LEFT + (PLOT_RIGHT - LEFT) * share(x, self.scene.x),
            self.bottom + height * share(y, self.scene.y),
        )
    }

    fn draw_key(&self, sheet: &mut Sheet) {
        let y = TOP + 12.0;
        let source = match self.scene.lines.iter().all(|line| line.is_measured) {
            true => "Roofs were measured on the device.",
            false => "Dashed roofs are data-sheet peaks, which were not measured.",
        };
        sheet.text((MARGIN, y), NOTE, source);
        let mut x = PLOT_RIGHT;
        for level in self.scene.levels.iter().rev() {
            x -= TEXT.width(level.label);
            sheet.text((x, y), TEXT, level.label);
            draw_marker(sheet, (x - 8.0, y + 3.0), level.index);
            x -= 26.0;
        }
    }

    fn draw_axes(&self, sheet: &mut Sheet) {
        let Scene { x, y, titles, .. } = *self.scene;
        let Axis { low: left, high: right } = x;
        let Axis { low: bottom, high: top } = y;
        let upright = |x: f64| [self.place((x, bottom)), self.place((x, top))];
        let level = |y: f64| [self.place((left, y)), self.place((right, y))];
        let between = |axis @ Axis { low, high }| {
            let powers = ticks(axis, 12).map(|(power, _)| power);
            let steps =
                powers.flat_map(|power| (2..10).map(move |step| power + f64::from(step).log10()));
            steps.filter(move |step| *step < high && high - low < 12.0)
        };
        for ends in between(x).map(upright).chain(between(y).map(level)) {
            sheet.line(ends, FINE_RULE, 0.4, false);
        }
        for (power, label) in ticks(x, 14) {
            sheet.line(upright(power), RULE, 0.5, false);
            sheet.text(
                (upright(power)[0].0, self.bottom - 12.0),
                Pen { anchor: 0.5, ..NOTE },
                &label,
            );
        }
        for (power, label) in ticks(y, 14) {
            sheet.line(level(power), RULE, 0.5, false);
            sheet.text((LEFT - 5.0, level(power)[0].1 - 3.0), Pen { anchor: 1.0, ..NOTE }, &label);
        }
        sheet.line(level(top), RULE, 0.5, false);
        sheet.line(level(bottom), FAINT, 0.6, false);
        sheet.line(upright(left), FAINT, 0.6, false);
        let title = Pen { size: 10.0, anchor: 0.5, ..TEXT };
        sheet.text(((LEFT + PLOT_RIGHT) / 2.0, self.bottom - 28.0), title, titles.x);
        let middle = (MARGIN + 8.0, (self.bottom + TOP) / 2.0);
        sheet.text(middle, Pen { angle: FRAC_PI_2, ..title }, titles.y);
    }

    /// A label lies on its roof, and moves along it when the last one is in the way.
    fn draw_diagonals(&self, sheet: &mut Sheet) {
        let mut last: Option<(f64, f64)> = None;
        for line in &self.scene.lines {
            let Some((colour, ..)) = line.level.map(|level| LEVELS[level]) else { continue };
            let [from, to] = self.scene.ends(line).map(|end| self.place(end));
            sheet.line([from, to], colour, 1.3, !line.is_measured);

            let angle = (to.1 - from.1).atan2(to.0 - from.0);
            let (sin, cos) = angle.sin_cos();
            let across = from.1 * cos - from.0 * sin;
            let crowding = last.filter(|(other, _)| (across - other).abs() < TEXT.size + 1.0);
            let along = crowding.map_or(14.0, |(_, taken)| taken + 12.0);
            last = Some((across, along + TEXT.width(&line.label)));
            let place = (from.0 + along * cos - 3.0 * sin, from.1 + along * sin + 3.0 * cos);
            sheet.text(place, Pen { colour, angle, ..TEXT }, &line.label);
        }
    }

    fn draw_flat_roofs(&self, sheet: &mut Sheet) {
        let pen = Pen { size: 8.0, ..TEXT };
        let mut y = f64::INFINITY;
        for line in self.scene.lines.iter().filter(|line| line.level.is_none()) {
            let [from, to] = self.scene.ends(line).map(|end| self.place(end));
            sheet.line([from, to], INK, 1.0, !line.is_measured);
            y = to.1.min(y - pen.size - 2.0);
            sheet.line([(to.0 + 1.5, to.1), (to.0 + 9.0, y)], FAINT, 0.4, false);
            sheet.text((to.0 + 11.0, y - 2.8), pen, &line.label);
        }
    }

    /// A thin line joins a kernel's markers, and its tag hangs under the last if there is room.
    fn draw_markers(&self, sheet: &mut Sheet) {
        let extents = self.scene.subjects.iter().filter_map(|subject| {
            let xs = || subject.markers.iter().map(|marker| marker.x);
            let left = xs().reduce(f64::min)?;
            let right = xs().reduce(f64::max)?;
            let y = subject.markers[0].y;
            Some((subject, [self.place((left, y)), self.place((right, y))]))
        });
        let extents: Vec<_> = extents.collect();
        for (_, ends) in &extents {
            sheet.line(*ends, 0xaab2bf, 0.5, false);
        }
        for marker in self.scene.subjects.iter().rev().flat_map(|subject| &subject.markers) {
            draw_marker(sheet, self.place((marker.x, marker.y)), marker.level);
        }
        let pen = Pen { font: Font::Bold, size: 8.0, ..TEXT };
        let mut taken: Vec<(Place, f64)> = Vec::new();
        for (subject, [_, (x, y)]) in extents {
            let width = pen.width(&subject.tag) + 2.0;
            let is_free = |(x, y): &Place| {
                taken
                    .iter()
                    .all(|(other, end)| (y - other.1).abs() > 7.0 || x + width < other.0 || x > end)
            };
            let places = [13.5, 22.0, 30.5].map(|below| (x + 1.0 - width / 2.0, y - below));
            if let Some(place) = places.into_iter().find(is_free) {
                sheet.text(place, pen, &subject.tag);
                taken.push((place, place.0 + width));
            }
        }
    }
}
