//! A Pratt parser for formulas. Catalogue statements are parsed with the same token cursor.

use std::ops::Range;
use std::sync::Arc;

use super::lexer::next_token;
use super::{Expr, Formula, FormulaError, Operator, Source, Statistic, Term, Token};

/// The most levels that one formula may have; each operator of a chain is a level.
pub(super) const MAX_DEPTH: usize = 200;

/// Words that end a formula or a list of names, and so cannot name a quantity.
const KEYWORDS: [&str; 21] = [
    "and",
    "architecture",
    "as",
    "columns",
    "else",
    "finding",
    "for",
    "if",
    "is",
    "let",
    "limiter",
    "not",
    "on",
    "or",
    "panel",
    "peak",
    "per",
    "table",
    "unit",
    "when",
    "where",
];

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Loosest,
    Conditional,
    Or,
    And,
    Comparison,
    Sum,
    Product,
}

impl Formula {
    /// Parses a source that holds one formula and nothing else.
    pub fn parse(source: &Arc<Source>) -> Result<Self, FormulaError> {
        let mut parser = Parser::new(source)?;
        let formula = parser.formula()?;
        match parser.token {
            Token::End => Ok(formula),
            _ => Err(parser.expected("an operator or the end of the formula")),
        }
    }
}

pub(crate) struct Parser<'a> {
    pub source: &'a Arc<Source>,
    /// The next token, not yet consumed.
    pub token: Token<'a>,
    pub span: Range<usize>,
    previous_end: usize,
    nesting: usize,
}

impl<'a> Parser<'a> {
    pub fn new(source: &'a Arc<Source>) -> Result<Self, FormulaError> {
        let (token, span) = next_token(source, 0)?;
        Ok(Self { source, token, span, previous_end: 0, nesting: 0 })
    }

    pub fn advance(&mut self) -> Result<(), FormulaError> {
        self.previous_end = self.span.end;
        (self.token, self.span) = next_token(self.source, self.span.end)?;
        Ok(())
    }

    /// Consumes the next token if it is this keyword or symbol.
    pub fn eat(&mut self, wanted: &str) -> Result<bool, FormulaError> {
        let found = matches!(self.token, Token::Word(text) | Token::Symbol(text) if text == wanted);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    pub fn expect(&mut self, wanted: &str) -> Result<(), FormulaError> {
        if self.eat(wanted)? { Ok(()) } else { Err(self.expected(&format!("`{wanted}`"))) }
    }

    pub fn expected(&self, what: &str) -> FormulaError {
        self.source.error(self.span.clone(), format!("expected {what}"))
    }

    /// Consumes the next token if it is a word but not a keyword.
    pub fn name(&mut self) -> Result<Option<&'a str>, FormulaError> {
        match self.token {
            Token::Word(word) if !KEYWORDS.contains(&word) => self.advance().map(|()| Some(word)),
            _ => Ok(None),
        }
    }

    pub fn text(&mut self) -> Result<&'a str, FormulaError> {
        match self.token {
            Token::Text(text) => self.advance().map(|()| text),
            _ => Err(self.expected("text in double quotes")),
        }
    }

    pub fn whole_number(&mut self) -> Result<u32, FormulaError> {
        match self.token {
            Token::Number(number) if f64::from(number as u32) == number => {
                self.advance().map(|()| number as u32)
            }
            _ => Err(self.expected("a whole number")),
        }
    }

    pub fn formula(&mut self) -> Result<Formula, FormulaError> {
        let root = Arc::new(self.expression(Binding::Loosest)?);
        Ok(Formula { source: Arc::clone(self.source), root })
    }

    /// Parses operands joined by operators that bind more tightly than `floor`.
    fn expression(&mut self, floor: Binding) -> Result<Expr, FormulaError> {
        self.nesting += 1;
        if self.nesting > MAX_DEPTH {
            return Err(self.too_deep());
        }
        let start = self.span.start;
        let mut left = self.operand()?;
        while let Some((operator, binding)) =
            infix(self.token).filter(|(_, binding)| *binding > floor)
        {
            self.advance()?;
            let right = self.expression(binding)?;
            let arguments = if operator == Operator::If {
                self.expect("else")?;
                vec![right, left, self.expression(Binding::Loosest)?]
            } else {
                vec![left, right]
            };
            if binding == Binding::Comparison
                && infix(self.token).is_some_and(|(_, next)| next == binding)
            {
                return Err(self.expected("`and` between two comparisons"));
            }
            left = self.node(start, Term::Apply(operator), arguments)?;
        }
        self.nesting -= 1;
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expr, FormulaError> {
        let start = self.span.start;
        if let Token::Number(number) = self.token {
            self.advance()?;
            return self.node(start, Term::Number(number), Vec::new());
        }
        if self.eat("(")? {
            let inner = self.expression(Binding::Loosest)?;
            self.expect(")")?;
            return Ok(Expr { span: start..self.previous_end, ..inner });
        }
        for (prefix, operator, floor) in
            [("-", Operator::Negate, Binding::Product), ("not", Operator::Not, Binding::And)]
        {
            if self.eat(prefix)? {
                let argument = self.expression(floor)?;
                return self.node(start, Term::Apply(operator), vec![argument]);
            }
        }
        match self.name()? {
            Some(name) => self.after_name(start, name),
            None => Err(self.expected("a number, a name or `(`")),
        }
    }

    fn after_name(&mut self, start: usize, name: &str) -> Result<Expr, FormulaError> {
        if name.eq_ignore_ascii_case("none") {
            let mut reason = None;
            if self.eat("(")? {
                reason = Some(self.text()?.to_owned());
                self.expect(")")?;
            }
            self.node(start, Term::Unknown(reason), Vec::new())
        } else if name == "name_has" && self.eat("(")? {
            let text = self.text()?.to_owned();
            self.expect(")")?;
            self.node(start, Term::NameHas(text), Vec::new())
        } else if self.eat("[")? {
            let index = self.expression(Binding::Loosest)?;
            self.expect("]")?;
            self.node(start, Term::Channel(name.to_owned()), vec![index])
        } else if self.eat("(")? {
            let mut arguments = vec![self.expression(Binding::Loosest)?];
            while self.eat(",")? {
                arguments.push(self.expression(Binding::Loosest)?);
            }
            self.expect(")")?;
            let count = arguments.len();
            let term = function(name, count).ok_or_else(|| {
                let message =
                    format!("there is no function `{name}` that takes {count} argument(s)");
                self.source.error(start..start + name.len(), message)
            })?;
            self.node(start, term, arguments)
        } else {
            self.node(start, Term::Name(name.to_owned()), Vec::new())
        }
    }

    fn node(&self, start: usize, term: Term, arguments: Vec<Expr>) -> Result<Expr, FormulaError> {
        let depth = 1 + arguments.iter().map(|argument| argument.depth).max().unwrap_or(0);
        if depth > MAX_DEPTH {
            return Err(self.too_deep());
        }
        Ok(Expr { term, arguments, span: start..self.previous_end, depth })
    }

    fn too_deep(&self) -> FormulaError {
        let message = format!(
            "this formula is more than {MAX_DEPTH} levels deep; name parts of it with `let`"
        );
        self.source.error(self.span.clone(), message)
    }
}

fn infix(token: Token<'_>) -> Option<(Operator, Binding)> {
    let (Token::Word(text) | Token::Symbol(text)) = token else { return None };
    Some(match text {
        "if" => (Operator::If, Binding::Conditional),
        "or" => (Operator::Or, Binding::Or),
        "and" => (Operator::And, Binding::And),
        "<" => (Operator::Less, Binding::Comparison),
        "<=" => (Operator::LessOrEqual, Binding::Comparison),
        ">" => (Operator::Greater, Binding::Comparison),
        ">=" => (Operator::GreaterOrEqual, Binding::Comparison),
        "==" => (Operator::Equal, Binding::Comparison),
        "!=" => (Operator::NotEqual, Binding::Comparison),
        "+" => (Operator::Add, Binding::Sum),
        "-" => (Operator::Subtract, Binding::Sum),
        "*" => (Operator::Multiply, Binding::Product),
        "/" => (Operator::Divide, Binding::Product),
        _ => return None,
    })
}

/// Any letter case is taken, because rocprof-compute's panel files write functions in capitals.
fn function(name: &str, arguments: usize) -> Option<Term> {
    Some(match (name.to_ascii_lowercase().as_str(), arguments) {
        ("min", 2..) => Term::Apply(Operator::Min),
        ("max", 2..) => Term::Apply(Operator::Max),
        ("smooth_max", 2..) => Term::Apply(Operator::SmoothMax),
        ("first_known", 2..) => Term::Apply(Operator::FirstKnown),
        ("mod", 2) => Term::Apply(Operator::Mod),
        ("abs", 1) => Term::Apply(Operator::Abs),
        ("floor", 1) => Term::Apply(Operator::Floor),
        ("ceil", 1) => Term::Apply(Operator::Ceil),
        ("to_int", 1) => Term::Apply(Operator::Truncate),
        ("round", 1 | 2) => Term::Apply(Operator::Round),
        ("noise_clamp", 2) => Term::Apply(Operator::NoiseClamp),
        ("all_channels", 1) => Term::AllChannels,
        ("sum", 1) => Term::Aggregate(Statistic::Sum),
        ("count", 1) => Term::Aggregate(Statistic::Count),
        ("avg", 1) => Term::Aggregate(Statistic::Mean),
        ("std", 1) => Term::Aggregate(Statistic::StdDev),
        ("min", 1) => Term::Aggregate(Statistic::Min),
        ("max", 1) => Term::Aggregate(Statistic::Max),
        ("median", 1) => Term::Aggregate(Statistic::MEDIAN),
        ("quantile", 2) => Term::Quantile,
        _ => return None,
    })
}
