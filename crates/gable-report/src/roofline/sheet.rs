//! Sheets of A4 paper, lying on their side, to draw on and bind as a PDF. Units are points, from
//! the bottom left. The fonts are two that every reader has, so none is embedded.

use pdf_writer::{Content, Name, Pdf, Rect, Ref, Str, TextStr};

use crate::names::printable;

pub(super) const WIDTH: f64 = 842.0;
pub(super) const HEIGHT: f64 = 595.0;

pub(super) type Place = (f64, f64);
/// As `0xRRGGBB`.
pub(super) type Colour = u32;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Font {
    Regular,
    Bold,
    Mono,
}

impl Font {
    fn name(self) -> Name<'static> {
        Name(match self {
            Self::Regular => b"Helvetica",
            Self::Bold => b"Helvetica-Bold",
            Self::Mono => b"Courier",
        })
    }
}

/// How text is written.
#[derive(Clone, Copy)]
pub(super) struct Pen {
    pub font: Font,
    pub size: f64,
    pub colour: Colour,
    /// How much of the text lies before its place: 0, a half or 1.
    pub anchor: f64,
    /// Anticlockwise, in radians.
    pub angle: f64,
}

impl Pen {
    /// Exact for digits and for the mono font, and near enough for words.
    pub fn width(&self, text: &str) -> f64 {
        let em = |letter: &u8| match letter {
            _ if self.font == Font::Mono => 0.6,
            b' ' | b'.' | b',' | b':' | b'/' | b'i' | b'l' | b't' | b'f' | b'I' => 0.278,
            b'-' | b'(' | b')' | b'r' => 0.333,
            b'M' | b'm' => 0.833,
            b'A'..=b'Z' => 0.667,
            _ => 0.556,
        };
        self.size * encoded(text).iter().map(em).sum::<f64>()
    }
}

/// A character that the standard fonts lack is written as its number, as in `&#955;`.
pub(super) fn encoded(text: &str) -> Vec<u8> {
    encoding_rs::WINDOWS_1252.encode(&printable(text)).0.into_owned()
}

fn channels(colour: Colour) -> [f32; 3] {
    let [_, red, green, blue] = colour.to_be_bytes();
    [red, green, blue].map(|channel| f32::from(channel) / 255.0)
}

pub(super) struct Sheet(Content);

impl Sheet {
    pub fn new() -> Self {
        Self(Content::new())
    }

    pub fn text(&mut self, (x, y): Place, pen: Pen, text: &str) {
        let (sin, cos) = pen.angle.sin_cos();
        let before = pen.anchor * pen.width(text);
        let matrix = [cos, sin, -sin, cos, x - before * cos, y - before * sin];
        self.write(matrix, pen, &encoded(text));
    }

    /// Level text that is [`encoded`] already.
    pub fn encoded_text(&mut self, (x, y): Place, pen: Pen, text: &[u8]) {
        self.write([1.0, 0.0, 0.0, 1.0, x, y], pen, text);
    }

    fn write(&mut self, matrix: [f64; 6], pen: Pen, text: &[u8]) {
        let [red, green, blue] = channels(pen.colour);
        self.0
            .set_fill_rgb(red, green, blue)
            .begin_text()
            .set_font(pen.font.name(), pen.size as f32);
        self.0.set_text_matrix(matrix.map(|one| one as f32)).show(Str(text)).end_text();
    }

    pub fn line(&mut self, ends: [Place; 2], colour: Colour, width: f32, is_dashed: bool) {
        self.0.set_dash_pattern([5.0, 3.0].into_iter().filter(|_| is_dashed), 0.0);
        self.trace(&ends, colour, width).stroke();
    }

    /// With a white edge, which keeps overlapping shapes apart.
    pub fn polygon(&mut self, corners: &[Place], colour: Colour) {
        let [red, green, blue] = channels(colour);
        self.0.set_dash_pattern([], 0.0).set_fill_rgb(red, green, blue);
        self.trace(corners, 0xffffff, 0.5).close_fill_nonzero_and_stroke();
    }

    fn trace(&mut self, places: &[Place], colour: Colour, width: f32) -> &mut Content {
        let [red, green, blue] = channels(colour);
        self.0.set_stroke_rgb(red, green, blue).set_line_width(width);
        for (index, (x, y)) in places.iter().enumerate() {
            let step = if index == 0 { Content::move_to } else { Content::line_to };
            step(&mut self.0, *x as f32, *y as f32);
        }
        &mut self.0
    }
}

/// The file.
pub(super) fn bind(title: &str, sheets: Vec<Sheet>) -> Vec<u8> {
    let mut pdf = Pdf::new();
    let mut next = Ref::new(1);
    let tree = next.bump();
    pdf.catalog(next.bump()).pages(tree);
    pdf.document_info(next.bump()).title(TextStr(&printable(title))).creator(TextStr("gable"));
    let fonts = [Font::Regular, Font::Bold, Font::Mono].map(|font| (font.name(), next.bump()));
    for (name, id) in fonts {
        pdf.type1_font(id).base_font(name).encoding_predefined(Name(b"WinAnsiEncoding"));
    }
    let mut pages = Vec::new();
    for Sheet(content) in sheets {
        let id = next.bump();
        let stream = next.bump();
        pdf.stream(stream, &content.finish());
        let paper = Rect::new(0.0, 0.0, WIDTH as f32, HEIGHT as f32);
        pdf.page(id)
            .parent(tree)
            .media_box(paper)
            .contents(stream)
            .resources()
            .fonts()
            .pairs(fonts);
        pages.push(id);
    }
    pdf.pages(tree).count(pages.len() as i32).kids(pages);
    pdf.finish()
}
