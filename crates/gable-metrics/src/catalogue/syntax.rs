//! The statements of a catalogue file, before any architecture is chosen.

use std::sync::Arc;

use super::chart::{self, Chart};
use super::panel::{Attributes, Column, Measure};
use super::rule::{self, Rule};
use crate::formula::{Formula, FormulaError, Parser, Source, Statistic, Token};

/// The architectures that a statement is meant for.
#[derive(Clone, Default)]
pub(super) struct Condition {
    /// Empty for all.
    pub tags: Vec<Tag>,
    pub negated: bool,
}

/// An architecture or family, and where it was written.
#[derive(Clone)]
pub(super) struct Tag {
    pub name: String,
    pub span: std::ops::Range<usize>,
}

impl Condition {
    pub fn holds(&self, tags: &[String]) -> bool {
        self.tags.is_empty() || self.tags.iter().any(|tag| tags.contains(&tag.name)) != self.negated
    }
}

pub(super) struct Statement {
    pub condition: Condition,
    pub start: usize,
    pub kind: Kind,
}

pub(super) enum Kind {
    Architecture { name: String, families: Vec<String> },
    For,
    Let { name: String, formula: Formula, attributes: Attributes },
    Panel { number: u32, alias: String, title: String, is_optional: bool },
    Table(TableHeader),
    Rule(Rule),
    Chart(Chart),
    Row { title: String, formula: Formula, attributes: Attributes },
}

pub(super) struct TableHeader {
    pub number: u32,
    pub title: String,
    pub per_channel: bool,
    pub per_kernel: bool,
    pub columns: Vec<Column>,
}

pub(super) fn parse(source: &Arc<Source>) -> Result<Vec<Statement>, FormulaError> {
    let mut parser = Parser::new(source)?;
    let mut statements = Vec::new();
    while parser.token != Token::End {
        let start = parser.span.start;
        let (condition, kind) = statement(&mut parser)?;
        statements.push(Statement { condition, start, kind });
    }
    Ok(statements)
}

fn statement(parser: &mut Parser<'_>) -> Result<(Condition, Kind), FormulaError> {
    if let Token::Text(_) = parser.token {
        let title = parser.text()?.to_owned();
        let (condition, formula, attributes) = definition(parser)?;
        Ok((condition, Kind::Row { title, formula, attributes }))
    } else if parser.eat("let")? {
        let name = name(parser)?;
        let (condition, formula, attributes) = definition(parser)?;
        Ok((condition, Kind::Let { name, formula, attributes }))
    } else if parser.eat("panel")? {
        let number = parser.whole_number()?;
        let alias = name(parser)?;
        let title = parser.text()?.to_owned();
        let is_optional = parser.eat("optional")?;
        Ok((condition(parser)?, Kind::Panel { number, alias, title, is_optional }))
    } else if parser.eat("table")? {
        table(parser)
    } else if parser.eat("chart")? {
        Ok((Condition::default(), Kind::Chart(chart::parse(parser)?)))
    } else if parser.eat("limiter")? {
        let name = name(parser)?;
        parser.expect("is")?;
        let limiter = rule::parse_limiter(parser)?;
        let title = parser.text()?.to_owned();
        Ok((condition(parser)?, Kind::Rule(rule::parse_body(parser, name, Some(limiter), title)?)))
    } else if parser.eat("finding")? {
        let name = name(parser)?;
        let title = parser.text()?.to_owned();
        Ok((condition(parser)?, Kind::Rule(rule::parse_body(parser, name, None, title)?)))
    } else if parser.eat("for")? {
        let negated = parser.eat("not")?;
        Ok((Condition { tags: tags(parser)?, negated }, Kind::For))
    } else if parser.eat("architecture")? {
        let name = name(parser)?;
        parser.expect("is")?;
        let families = tags(parser)?.into_iter().map(|tag| tag.name).collect();
        Ok((Condition::default(), Kind::Architecture { name, families }))
    } else {
        Err(parser.expected(
            "an operator, an attribute, a row's title, or a statement such as `let` or `table`",
        ))
    }
}

fn definition(parser: &mut Parser<'_>) -> Result<(Condition, Formula, Attributes), FormulaError> {
    let condition = condition(parser)?;
    parser.expect("=")?;
    let formula = parser.formula()?;
    let mut attributes = Attributes::default();
    loop {
        if let Token::Description(text) = parser.token {
            attributes.description = Some(text.to_owned());
            parser.advance()?;
        } else if parser.eat("unit")? {
            attributes.unit = Some(parser.text()?.to_owned());
        } else if parser.eat("peak")? {
            attributes.peak = Some(parser.formula()?);
        } else if parser.eat("shared")? {
            attributes.shared = true;
        } else if parser.eat("fallback")? {
            attributes.fallback = true;
        } else {
            return Ok((condition, formula, attributes));
        }
    }
}

fn table(parser: &mut Parser<'_>) -> Result<(Condition, Kind), FormulaError> {
    let number = parser.whole_number()?;
    let title = parser.text()?.to_owned();
    let condition = condition(parser)?;
    let mut header =
        TableHeader { number, title, per_channel: false, per_kernel: false, columns: Vec::new() };
    while parser.eat("per")? {
        if parser.eat("channel")? {
            header.per_channel = true;
        } else if parser.eat("kernel")? {
            header.per_kernel = true;
        } else {
            return Err(parser.expected("`channel` or `kernel`"));
        }
    }
    if parser.eat("columns")? {
        while let Some(column) = column(parser)? {
            header.columns.push(column);
        }
        if header.columns.is_empty() {
            return Err(parser.expected("a column, such as `avg`, `min` or `peak`"));
        }
    }
    Ok((condition, Kind::Table(header)))
}

fn column(parser: &mut Parser<'_>) -> Result<Option<Column>, FormulaError> {
    let (measure, mut title) = match parser.token {
        Token::Word("avg") => (Measure::Overall, "Avg"),
        Token::Word("mean") => (Measure::Spread(Statistic::Mean), "Mean"),
        Token::Word("stddev") => (Measure::Spread(Statistic::StdDev), "Std Dev"),
        Token::Word("min") => (Measure::Spread(Statistic::Min), "Min"),
        Token::Word("q1") => (Measure::Spread(Statistic::Q1), "Q1"),
        Token::Word("median") => (Measure::Spread(Statistic::MEDIAN), "Median"),
        Token::Word("q3") => (Measure::Spread(Statistic::Q3), "Q3"),
        Token::Word("max") => (Measure::Spread(Statistic::Max), "Max"),
        Token::Word("peak") => (Measure::Peak, "Peak"),
        Token::Word("percent_of_peak") => (Measure::PercentOfPeak, "Percent of Peak"),
        _ => return Ok(None),
    };
    parser.advance()?;
    if parser.eat("as")? {
        title = parser.text()?;
    }
    Ok(Some(Column { title: title.to_owned(), measure }))
}

fn condition(parser: &mut Parser<'_>) -> Result<Condition, FormulaError> {
    let negated = parser.eat("not")?;
    if negated {
        parser.expect("on")?;
    } else if !parser.eat("on")? {
        return Ok(Condition::default());
    }
    Ok(Condition { tags: tags(parser)?, negated })
}

fn tags(parser: &mut Parser<'_>) -> Result<Vec<Tag>, FormulaError> {
    let mut tags = Vec::new();
    // `chart` is no keyword, so that it can still name a quantity.
    while parser.token != Token::Word("chart")
        && let span = parser.span.clone()
        && let Some(name) = parser.name()?
    {
        tags.push(Tag { name: name.to_owned(), span });
    }
    if tags.is_empty() { Err(parser.expected("an architecture or family")) } else { Ok(tags) }
}

fn name(parser: &mut Parser<'_>) -> Result<String, FormulaError> {
    parser.name()?.map(str::to_owned).ok_or_else(|| parser.expected("a name"))
}
