//! Where the metrics of a panel are drawn: blocks of hardware on a grid, and the flows into them.

use std::ops::Range;

use super::panel::Panel;
use crate::formula::{FormulaError, Parser};

/// A grid with more lanes or levels would fit no screen.
const GRID_SIZE: u32 = 16;

/// The drawing of a panel. Levels go from top to bottom, and lanes side by side.
#[derive(Clone, Debug)]
pub struct Chart {
    /// The number of the panel.
    pub panel: u32,
    /// Level by level.
    pub blocks: Vec<ChartBlock>,
}

/// A block of the hardware.
#[derive(Clone, Debug)]
pub struct ChartBlock {
    /// Its name.
    pub title: String,
    /// Its row of the grid.
    pub level: usize,
    /// Its columns of the grid.
    pub lanes: Range<usize>,
    /// What happens inside it.
    pub figures: Vec<ChartFigure>,
    /// The requests that reach it.
    pub inflows: Vec<ChartFlow>,
}

/// Requests into a block, from the one above.
#[derive(Clone, Debug)]
pub struct ChartFlow {
    /// The sender's place in [`Chart::blocks`].
    pub from: usize,
    /// Its column of the grid.
    pub lane: usize,
    /// How much flows.
    pub figures: Vec<ChartFigure>,
}

/// The place of one metric.
#[derive(Clone, Debug)]
pub struct ChartFigure {
    /// A name that is enough in its place.
    pub label: String,
    /// The metric's id, unless the panel lacks it on this architecture.
    pub metric: Option<String>,
    row_title: String,
}

impl Chart {
    /// Those of all blocks and flows.
    pub fn figures(&self) -> impl Iterator<Item = &ChartFigure> {
        self.blocks.iter().flat_map(|block| {
            block.figures.iter().chain(block.inflows.iter().flat_map(|flow| &flow.figures))
        })
    }

    /// Finds each figure's row. The panel may have replaced the one that the chart was written for.
    pub(super) fn bind(&mut self, panel: &Panel) {
        let id_of = |title: &str| {
            panel.tables.iter().filter(|table| !table.per_channel).find_map(|table| {
                let row = table.rows.iter().position(|row| row.title == title)?;
                Some(format!("{}.{}.{row}", panel.number, table.number))
            })
        };
        for block in &mut self.blocks {
            let flowing = block.inflows.iter_mut().flat_map(|flow| &mut flow.figures);
            for figure in block.figures.iter_mut().chain(flowing) {
                figure.metric = id_of(&figure.row_title);
            }
        }
    }
}

/// Everything after `chart`.
pub(super) fn parse(parser: &mut Parser<'_>) -> Result<Chart, FormulaError> {
    let mut chart = Chart { panel: parser.whole_number()?, blocks: Vec::new() };
    parser.expect("block")?;
    loop {
        chart.blocks.push(block(parser, &chart.blocks)?);
        if !parser.eat("block")? {
            return Ok(chart);
        }
    }
}

fn block(parser: &mut Parser<'_>, earlier: &[ChartBlock]) -> Result<ChartBlock, FormulaError> {
    let title = parser.text()?.to_owned();
    parser.expect("level")?;
    let level = grid_number(parser, earlier.last().map_or(0, |block| block.level))?;
    let is_wide = parser.eat("lanes")?;
    if !is_wide {
        parser.expect("lane")?;
    }
    let first = grid_number(parser, 0)?;
    let mut last = first;
    if is_wide {
        parser.expect("to")?;
        last = grid_number(parser, first)?;
    }
    let lanes = first..last + 1;
    let inside = figures(parser)?;
    let mut inflows = Vec::new();
    while parser.eat("flow")? {
        parser.expect("lane")?;
        let span = parser.span.clone();
        let lane = grid_number(parser, 0)?;
        let is_above = |block: &ChartBlock| block.level < level && block.lanes.contains(&lane);
        let from = earlier.iter().rposition(is_above).filter(|_| lanes.contains(&lane));
        let message = "expected a lane of this block that has a block above it";
        let from = from.ok_or_else(|| parser.source.error(span, message))?;
        inflows.push(ChartFlow { from, lane, figures: figures(parser)? });
    }
    Ok(ChartBlock { title, level, lanes, figures: inside, inflows })
}

fn grid_number(parser: &mut Parser<'_>, least: usize) -> Result<usize, FormulaError> {
    let span = parser.span.clone();
    match parser.whole_number()? {
        number @ ..GRID_SIZE if number as usize >= least => Ok(number as usize),
        _ => {
            let message = format!("expected a number from {least} to {}", GRID_SIZE - 1);
            Err(parser.source.error(span, message))
        }
    }
}

fn figures(parser: &mut Parser<'_>) -> Result<Vec<ChartFigure>, FormulaError> {
    let mut figures = Vec::new();
    while parser.eat(if figures.is_empty() { "shows" } else { "," })? {
        let title = parser.text()?;
        let label = if parser.eat("as")? { parser.text()? } else { title };
        figures.push(ChartFigure { label: label.into(), metric: None, row_title: title.into() });
    }
    Ok(figures)
}
