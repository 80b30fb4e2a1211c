//! The fields of Chrome's JSON that gable reads. Writers disagree on types, so values stay text
//! until they are needed.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(transparent)]
pub struct Raw<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Raw<'a> {
    /// As the file spells it.
    pub fn json(self) -> Option<&'a str> {
        self.0.map(RawValue::get)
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

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Record<'a> {
    #[serde(rename = "ph")]
    pub phase: Raw<'a>,
    #[serde(rename = "cat")]
    pub category: Raw<'a>,
    pub name: Raw<'a>,
    pub pid: Raw<'a>,
    pub tid: Raw<'a>,
    #[serde(rename = "ts")]
    pub start: Raw<'a>,
    #[serde(rename = "dur")]
    pub duration: Raw<'a>,
    pub id: Raw<'a>,
    pub args: Arguments<'a>,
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
}

impl<'de: 'a, 'a> Deserialize<'de> for Arguments<'a> {
    fn deserialize<D: serde::Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(Self::default())
    }
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de: 'a, 'a> serde::de::Visitor<'de> for Arguments<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_map<A: serde::de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(Key(key)) = map.next_key()? {
            match &*key {
                "correlation" => self.correlation = map.next_value()?,
                "Input Dims" | "Input dims" => self.dims = map.next_value()?,
                "Input type" => self.types = map.next_value()?,
                "Concrete Inputs" => self.values = map.next_value()?,
                "Sequence number" => self.sequence = map.next_value()?,
                "Fwd thread id" => self.forward_thread = map.next_value()?,
                "External id" | "Ev Idx" | "Record function id" | "Input Strides" | "Python id"
                | "Python parent id" | "cbid" => _ = map.next_value::<serde::de::IgnoredAny>()?,
                _ => self.others.push((key, map.next_value()?)),
            }
        }
        Ok(self)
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
