//! A profile as JSON: once as a list of rows, and once as the tree that Hatchet reads.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};

use serde_json::{Value, json};

use super::profile::{Row, Table, Values};

/// Never 0, which marks a node to be skipped, and exact in any reader's floating point.
fn hash(name: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    hasher.finish() >> 32 | 1
}

/// Writes an object without its closing brace, so that more can follow.
fn open(out: &mut dyn Write, object: &Value) -> io::Result<()> {
    let text = object.to_string();
    out.write_all(text.strip_suffix('}').unwrap_or(&text).as_bytes())
}

impl Table<'_> {
    /// Writes it as JSON, with the list of rows, the tree, or both.
    pub fn write_json(&self, out: &mut dyn Write, list: bool, tree: bool) -> io::Result<()> {
        let name = self.component.name;
        let (unit, scale) = self.unit;
        write!(out, r#"{{"timemory":{{"{name}":"#)?;
        let head = json!({
            "properties": {"enum": name.to_uppercase(), "id": name, "ids": [name]},
            "type": name,
            "description": self.component.title,
            "unit_value": scale as u64,
            "unit_repr": unit,
            "thread_count": self.thread_count,
            "process_count": self.processes.len(),
            "num_ranks": 1,
        });
        open(out, &head)?;
        if list {
            self.write_list(out)?;
        }
        if tree {
            self.write_tree(out)?;
        }
        writeln!(out, "}}}}}}")
    }

    fn write_list(&self, out: &mut dyn Write) -> io::Result<()> {
        let rank = self.rank().unwrap_or(0);
        let size = self.rows.len();
        write!(out, r#","ranks":[{{"rank":{rank},"graph_size":{size},"graph":["#)?;
        let mut path = Vec::new();
        for (index, row) in self.rows.iter().enumerate() {
            path.truncate(row.depth);
            path.push(path.last().unwrap_or(&0) + hash(row.name));
            let mut object = self.measurement(&row.values);
            object["hash"] = hash(row.name).into();
            object["prefix"] = self.label(row).into();
            object["depth"] = row.depth.into();
            object["rolling_hash"] = path[row.depth].into();
            write!(out, "{}\n{object}", if index == 0 { "" } else { "," })?;
        }
        write!(out, "]}}]")
    }

    fn write_tree(&self, out: &mut dyn Write) -> io::Result<()> {
        let root = json!({"hash": 0, "prefix": "unknown-hash=0", "depth": 0, "is_dummy": true});
        write!(out, r#","graph":[[{{"node":{root},"children":["#)?;
        let mut open_nodes = 0;
        for row in &self.rows {
            let closed = "]}".repeat(open_nodes - row.depth);
            let comma = if closed.is_empty() { "" } else { "," };
            write!(out, "{closed}{comma}\n{{\"node\":{},\"children\":[", self.node(row))?;
            open_nodes = row.depth + 1;
        }
        write!(out, "{}]]", "]}".repeat(open_nodes + 1))
    }

    fn node(&self, row: &Row<'_>) -> Value {
        // Hatchet fails on more than one `tid`, so the names of roots keep the threads apart.
        let name = match (row.depth, row.thread) {
            (0, 1..) => format!("{} [thread {}]", row.name, row.thread),
            _ => row.name.to_owned(),
        };
        let Values { own, count, sum, mean, .. } = row.values;
        let mean = if own == sum { mean } else { own / count as f64 };
        let exclusive = Values { sum: own, mean, spread: None, ..row.values };
        json!({
            "hash": hash(&name),
            "prefix": name,
            "tid": [0],
            "thread": row.thread,
            "pid": [self.processes.first().map(|process| process.pid)],
            "depth": row.depth + 1,
            "is_dummy": false,
            "inclusive": self.measurement(&row.values),
            "exclusive": self.measurement(&exclusive),
        })
    }

    /// Statistics that are not known are left out.
    fn measurement(&self, values: &Values) -> Value {
        let Values { count, sum, mean, .. } = *values;
        let scale = self.unit.1;
        let raw: Value = if sum.fract() == 0.0 { (sum as u64).into() } else { sum.into() };
        let shown = sum / scale;
        let mut stats = json!({"sum": shown, "count": count, "mean": mean / scale});
        if let Some(spread) = values.spread {
            stats["min"] = (spread.min / scale).into();
            stats["max"] = (spread.max / scale).into();
            stats["sqr"] = (spread.squares / scale / scale).into();
            stats["stddev"] = (spread.variance.sqrt() / scale).into();
        }
        let entry = json!({
            "laps": count, "value": raw, "accum": raw, "repr_data": shown, "repr_display": shown,
        });
        json!({"entry": entry, "stats": stats})
    }
}
