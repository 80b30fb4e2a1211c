//! The fields of Chrome's JSON that gable reads. Writers disagree on types, so values stay text
//! until they are needed.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

/// serde_json's `RawValue` would do, but its feature slows every other reader of JSON by a fifth.
#[derive(Clone, Copy, Default)]
pub struct Raw<'a>(Option<&'a str>);

impl<'a> Raw<'a> {
    /// Takes a value off the start of `text`.
    fn take(text: &mut &'a str) -> Option<Self> {
        let start = text.trim_ascii_start();
        let mut values = serde_json::Deserializer::from_str(start).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        let value;
        (value, *text) = start.split_at(values.byte_offset());
        Some(Self((value != "null").then_some(value)))
    }

    /// As the file spells it.
    pub fn json(self) -> Option<&'a str> {
        self.0
    }

    pub fn parsed<T: DeserializeOwned>(self) -> Option<T> {
        serde_json::from_str(self.json()?).ok()
    }

    /// A string, or else the value as it is spelled.
    pub fn text(self) -> Cow<'a, str> {
        let json = self.json().unwrap_or_default();
        match json.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
            Some(text) if text.contains('\\') => self.parsed().map_or(text.into(), Cow::Owned),
            text => text.unwrap_or(json).into(),
        }
    }

    pub fn number<T: TryFrom<u64>>(self) -> Option<T> {
        self.json()?.trim_matches('"').parse::<u64>().ok()?.try_into().ok()
    }

    /// Of microseconds. A double would lose the last digits of a date.
    pub fn ns(self) -> Option<i64> {
        let text = self.json()?.trim_matches('"');
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        if whole.starts_with('-')
            || !fraction.bytes().all(|byte| byte.is_ascii_digit())
            || whole.contains(['e', 'E'])
        {
            let ns = text.parse::<f64>().ok()? * 1e3;
            return (ns.abs() < i64::MAX as f64).then(|| ns.round() as i64);
        }
        let digit =
            |place| fraction.as_bytes().get(place).map_or(0, |digit| i64::from(digit - b'0'));
        let rest_ns = 100 * digit(0) + 10 * digit(1) + digit(2) + i64::from(digit(3) >= 5);
        whole.parse::<i64>().ok()?.checked_mul(1000)?.checked_add(rest_ns)
    }
}

/// Takes an object off the start of `text`. `member` gets each key, and takes its value.
fn take_object<'a>(
    text: &mut &'a str,
    mut member: impl FnMut(Cow<'a, str>, &mut &'a str) -> Option<()>,
) -> Option<()> {
    let eat = |text: &mut &'a str, mark| {
        text.trim_ascii_start().strip_prefix(mark).map(|rest| *text = rest)
    };
    eat(text, '{')?;
    while eat(text, '}').is_none() {
        let key = Raw::take(text)?.text();
        eat(text, ':')?;
        member(key, text)?;
        if eat(text, ',').is_none() {
            return eat(text, '}');
        }
    }
    Some(())
}

#[derive(Default)]
pub struct Record<'a> {
    pub phase: Raw<'a>,
    pub category: Raw<'a>,
    pub name: Raw<'a>,
    pub pid: Raw<'a>,
    pub tid: Raw<'a>,
    pub start: Raw<'a>,
    pub duration: Raw<'a>,
    pub id: Raw<'a>,
    pub args: Arguments<'a>,
}

impl<'a> Record<'a> {
    /// The one that `text` begins with, and the text after it.
    pub fn split(mut text: &'a str) -> Option<(Self, &'a str)> {
        let mut record = Self::default();
        take_object(&mut text, |key, text| {
            let field = match &*key {
                "ph" => &mut record.phase,
                "cat" => &mut record.category,
                "name" => &mut record.name,
                "pid" => &mut record.pid,
                "tid" => &mut record.tid,
                "ts" => &mut record.start,
                "dur" => &mut record.duration,
                "id" => &mut record.id,
                "args" if text.trim_ascii_start().starts_with('{') => {
                    return take_object(text, |key, text| {
                        Raw::take(text).map(|it| record.args.add(key, it))
                    });
                }
                _ => &mut Raw(None),
            };
            Raw::take(text).map(|value| *field = value)
        })?;
        Some((record, text))
    }
}

/// A map, of which the keys that PyTorch has in most events are fields.
#[derive(Default)]
pub struct Arguments<'a> {
    pub correlation: Raw<'a>,
    pub dims: Raw<'a>,
    pub types: Raw<'a>,
    pub values: Raw<'a>,
    pub sequence: Raw<'a>,
    pub forward_thread: Raw<'a>,
    pub others: Vec<(Cow<'a, str>, Raw<'a>)>,
}

impl<'a> Arguments<'a> {
    pub fn get(&self, key: &str) -> Raw<'a> {
        self.others.iter().find(|(name, _)| name == key).map_or(Raw(None), |(_, value)| *value)
    }

    fn add(&mut self, key: Cow<'a, str>, value: Raw<'a>) {
        match &*key {
            "correlation" => self.correlation = value,
            "Input Dims" | "Input dims" => self.dims = value,
            "Input type" => self.types = value,
            "Concrete Inputs" => self.values = value,
            "Sequence number" => self.sequence = value,
            "Fwd thread id" => self.forward_thread = value,
            "External id" | "Ev Idx" | "Record function id" | "Input Strides" | "Python id"
            | "Python parent id" | "cbid" => {}
            _ => self.others.push((key, value)),
        }
    }
}

/// The keys beside the events.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Description {
    pub schema_version: Option<serde_json::Value>,
    pub distributed_info: serde_json::Value,
    pub device_properties: Vec<serde_json::Value>,
    pub base_time_nanoseconds: Option<u64>,
    #[serde(rename = "host_name")]
    pub host_name: Option<String>,
}

impl Description {
    /// From an object. One that is damaged says nothing.
    pub fn of(json: &[u8]) -> Self {
        serde_json::from_str(&String::from_utf8_lossy(json)).unwrap_or_default()
    }

    pub fn or(self, other: Self) -> Self {
        let has_job = !self.distributed_info.is_null();
        Self {
            schema_version: self.schema_version.or(other.schema_version),
            distributed_info: if has_job { self.distributed_info } else { other.distributed_info },
            device_properties: [self.device_properties, other.device_properties].concat(),
            base_time_nanoseconds: self.base_time_nanoseconds.or(other.base_time_nanoseconds),
            host_name: self.host_name.or(other.host_name),
        }
    }
}
