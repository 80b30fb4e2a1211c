//! Rules that turn a kernel's quantities into its limiter and findings.

use std::fmt;

use crate::formula::{Expr, Formula, FormulaError, Parser, Term, Token};
use crate::terms::Terms;

/// The kind of thing that keeps a kernel from being faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limiter {
    /// The bandwidth of a memory level.
    Memory,
    /// The rate of an execution pipe.
    Compute,
    /// Waiting, with no unit near its roof.
    Latency,
    /// The fixed cost of starting a kernel.
    Launch,
    /// The recording does not tell.
    Unknown,
}

impl Limiter {
    const STATED_BY_RULES: [Self; 4] = [Self::Memory, Self::Compute, Self::Latency, Self::Launch];

    /// The word for it in rules and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Compute => "compute",
            Self::Latency => "latency",
            Self::Launch => "launch",
            Self::Unknown => "unknown",
        }
    }
}

impl fmt::Display for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Debug)]
pub(crate) struct Rule {
    pub name: String,
    /// `None` for a finding.
    pub limiter: Option<Limiter>,
    pub title: String,
    pub test: Formula,
    /// The most that its advice can gain.
    pub speedup: Option<Formula>,
    /// What a finding's advice is likely to gain.
    pub gain: Option<Formula>,
    pub evidence: Vec<Sentence>,
    /// Sentences, each with the test that it must pass, if any.
    pub advice: Vec<(String, Option<Formula>)>,
    /// The topic among the kernel's [`gable_model::Places`] that shows where it applies.
    pub topic: String,
}

/// Text with the values of quantities in it.
#[derive(Debug)]
pub(crate) struct Sentence {
    /// The text before each quantity, and after the last.
    pub texts: Vec<String>,
    /// Each is a bare name.
    pub quantities: Vec<Formula>,
}

impl Rule {
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        let quoted = self.evidence.iter().flat_map(|sentence| &sentence.quantities);
        let tests = self.advice.iter().flat_map(|(_, test)| test).chain([&self.test]);
        tests.chain(&self.speedup).chain(&self.gain).chain(quoted)
    }

    pub(super) fn reword(&mut self, terms: &Terms) {
        let texts = self.evidence.iter_mut().flat_map(|sentence| &mut sentence.texts);
        let advice = self.advice.iter_mut().map(|(text, _)| text);
        for text in texts.chain(advice).chain([&mut self.title]) {
            *text = terms.reword(text);
        }
    }
}

/// The kind after `limiter NAME is`.
pub(super) fn parse_limiter(parser: &mut Parser<'_>) -> Result<Limiter, FormulaError> {
    for limiter in Limiter::STATED_BY_RULES {
        if parser.eat(limiter.name())? {
            return Ok(limiter);
        }
    }
    Err(parser.expected("`memory`, `compute`, `latency` or `launch`"))
}

/// Everything from `when` on.
pub(super) fn parse_body(
    parser: &mut Parser<'_>,
    name: String,
    limiter: Option<Limiter>,
    title: String,
) -> Result<Rule, FormulaError> {
    parser.expect("when")?;
    let mut rule = Rule {
        name,
        limiter,
        title,
        test: parser.formula()?,
        speedup: None,
        gain: None,
        evidence: Vec::new(),
        advice: Vec::new(),
        topic: gable_model::MOST_TIME.to_owned(),
    };
    loop {
        if parser.eat("say")? {
            rule.evidence.push(sentence(parser)?);
        } else if parser.eat("speedup")? {
            rule.speedup = Some(parser.formula()?);
        } else if parser.eat("gain")? {
            rule.gain = Some(parser.formula()?);
        } else if parser.eat("where")? {
            parser.text()?.clone_into(&mut rule.topic);
        } else if parser.eat("try")? {
            let text = parser.text()?.to_owned();
            rule.advice.push((text, parser.eat("if")?.then(|| parser.formula()).transpose()?));
        } else {
            return Ok(rule);
        }
    }
}

fn sentence(parser: &mut Parser<'_>) -> Result<Sentence, FormulaError> {
    let Token::Text(mut rest) = parser.token else {
        return Err(parser.expected("text in double quotes"));
    };
    let closing_quote = parser.span.end - 1;
    let mut sentence = Sentence { texts: Vec::new(), quantities: Vec::new() };
    while let Some((text, placeholder)) = rest.split_once('{') {
        let start = closing_quote - placeholder.len();
        let (name, after) = placeholder
            .split_once('}')
            .ok_or_else(|| parser.source.error(start - 1..start, "this brace is not closed"))?;
        let root = Expr {
            term: Term::Name(name.to_owned()),
            arguments: Vec::new(),
            span: start..start + name.len(),
            depth: 1,
        };
        sentence.texts.push(text.to_owned());
        sentence.quantities.push(Formula { source: parser.source.clone(), root: root.into() });
        rest = after;
    }
    sentence.texts.push(rest.to_owned());
    parser.advance()?;
    Ok(sentence)
}
