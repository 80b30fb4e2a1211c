//! The objects of rocprofv3's JSON, for reading and for writing. rocpd keeps some in `extdata`.

use std::collections::BTreeMap;

use gable_model::Warning;
use gable_model::timeline::{Agent, AgentId, AgentKind, Process, Strings, Symbol};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::trace::vocabulary::AGENT_PROPERTIES;

/// An opaque id; 0 is none.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Handle {
    pub handle: u64,
}

impl From<u64> for Handle {
    fn from(handle: u64) -> Self {
        Self { handle }
    }
}

impl From<AgentId> for Handle {
    fn from(agent: AgentId) -> Self {
        (u64::from(agent.0) + 1).into()
    }
}

/// An entry of a map, which the format writes as a list.
#[derive(Serialize, Deserialize)]
pub struct Pair<K, V> {
    pub key: K,
    pub value: V,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub node: Node,
    pub pid: u32,
    pub init_time: Option<u64>,
    pub fini_time: Option<u64>,
    pub command: Vec<String>,
    pub gable: Extras,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    pub hostname: String,
}

/// What gable knows of a process and rocprofv3's formats have no place for.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Extras {
    /// The version of gable that wrote the file.
    pub version: String,
    pub parent_pid: Option<u32>,
    pub rank: Option<u32>,
    pub job_size: Option<u32>,
    pub epoch_ns: Option<u64>,
    pub failure: Option<String>,
    pub thread_names: BTreeMap<u32, String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_foreign: bool,
    pub lost_records: u64,
    pub warnings: Vec<Warning>,
}

impl Extras {
    pub fn of(process: &Process) -> Self {
        Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            parent_pid: process.identity.parent_pid,
            rank: process.identity.rank,
            job_size: process.identity.job_size,
            epoch_ns: process.identity.epoch_ns,
            failure: process.failure.clone(),
            thread_names: process.thread_names.clone(),
            is_foreign: process.is_foreign,
            lost_records: process.lost_records,
            warnings: process.warnings.clone(),
        }
    }

    pub fn restore(self, process: &mut Process) {
        process.identity.parent_pid = process.identity.parent_pid.or(self.parent_pid);
        process.identity.rank = self.rank;
        process.identity.job_size = self.job_size;
        process.identity.epoch_ns = self.epoch_ns;
        process.failure = self.failure;
        process.is_exported = !self.version.is_empty();
        process.thread_names.extend(self.thread_names);
        process.is_foreign = self.is_foreign;
        process.lost_records = self.lost_records;
        process.warnings.extend(self.warnings);
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentRecord {
    pub id: Handle,
    /// 1 for a CPU, 2 for a GPU.
    #[serde(rename = "type")]
    kind: u32,
    node_id: u32,
    logical_node_id: Option<u32>,
    logical_node_type_id: u32,
    name: String,
    vendor_name: String,
    product_name: String,
    model_name: String,
    #[serde(flatten)]
    properties: serde_json::Map<String, Value>,
}

/// Where a column of `agent_info.csv` is in the JSON of an agent: a key, and a key within it.
fn property_path(column: &str) -> (&str, Option<&str>) {
    match column {
        "sdma_fw_version" => (column, Some("uCodeSDMA")),
        "fw_version" => (column, Some("uCode")),
        _ => match column.rsplit_once('_') {
            Some((key, axis)) if key.ends_with("_dim") => (key, Some(axis)),
            _ => (column, None),
        },
    }
}

impl AgentRecord {
    pub fn of(id: AgentId, agent: &Agent) -> Self {
        let mut properties = serde_json::Map::new();
        for (column, &value) in &agent.properties {
            let (key, inner) = property_path(column);
            let place = properties.entry(key).or_insert(Value::Null);
            match inner {
                Some(inner) if !place.is_number() => place[inner] = value.into(),
                _ => *place = value.into(),
            }
        }
        Self {
            id: id.into(),
            kind: if agent.kind == AgentKind::Cpu { 1 } else { 2 },
            node_id: agent.node,
            logical_node_id: Some(id.0),
            logical_node_type_id: agent.index_in_kind,
            name: agent.name.clone(),
            vendor_name: agent.vendor.clone(),
            product_name: agent.product.clone(),
            model_name: agent.model.clone(),
            properties,
        }
    }

    pub fn into_agent(self) -> (AgentId, Agent) {
        let property = |column: String| {
            let (key, inner) = property_path(&column);
            let outer = self.properties.get(key)?;
            let value = inner.map_or(outer, |inner| &outer[inner]).as_u64()?;
            Some((column, value))
        };
        let columns = AGENT_PROPERTIES.split(',').map(str::to_ascii_lowercase);
        let agent = Agent {
            kind: if self.kind == 1 { AgentKind::Cpu } else { AgentKind::Gpu },
            node: self.node_id,
            index_in_kind: self.logical_node_type_id,
            properties: columns.filter_map(property).collect(),
            name: self.name,
            vendor: self.vendor_name,
            product: self.product_name,
            model: self.model_name,
        };
        (AgentId(self.logical_node_id.unwrap_or(self.node_id)), agent)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SymbolRecord {
    pub kernel_id: u64,
    code_object_id: u64,
    kernel_name: String,
    formatted_kernel_name: Option<String>,
    demangled_kernel_name: String,
    truncated_kernel_name: String,
    sgpr_count: Option<u32>,
    arch_vgpr_count: Option<u32>,
    accum_vgpr_count: Option<u32>,
}

impl SymbolRecord {
    pub fn of(kernel_id: u64, symbol: &Symbol, strings: &Strings) -> Self {
        let name = &strings[symbol.name];
        Self {
            kernel_id,
            code_object_id: 1,
            kernel_name: strings[symbol.mangled_name].to_owned(),
            formatted_kernel_name: Some(name.to_owned()),
            demangled_kernel_name: name.to_owned(),
            truncated_kernel_name: crate::trace::base_name(name).to_owned(),
            sgpr_count: symbol.scalar_registers,
            arch_vgpr_count: symbol.vector_registers,
            accum_vgpr_count: symbol.accumulation_registers,
        }
    }

    pub fn to_symbol(&self, strings: &mut Strings) -> Symbol {
        Symbol {
            name: strings.intern(self.formatted_kernel_name.as_ref().unwrap_or(&self.kernel_name)),
            mangled_name: strings.intern(&self.kernel_name),
            vector_registers: self.arch_vgpr_count,
            accumulation_registers: self.accum_vgpr_count,
            scalar_registers: self.sgpr_count,
        }
    }
}

/// The names behind a record's `kind` and `operation`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KindRecord {
    pub kind: String,
    pub operations: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CounterDescription {
    pub id: Handle,
    pub name: String,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Correlation {
    pub internal: u64,
    /// On a kernel, the key of its label.
    pub external: u64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Axes<T> {
    pub x: T,
    pub y: T,
    pub z: T,
}

impl<T> From<[T; 3]> for Axes<T> {
    fn from([x, y, z]: [T; 3]) -> Self {
        Self { x, y, z }
    }
}

impl<T> From<Axes<T>> for [T; 3] {
    fn from(axes: Axes<T>) -> Self {
        [axes.x, axes.y, axes.z]
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DispatchInfo {
    #[serde(skip_deserializing)]
    pub size: u64,
    pub agent_id: Handle,
    pub queue_id: Handle,
    pub kernel_id: u64,
    pub dispatch_id: u64,
    pub private_segment_size: Option<u32>,
    pub group_segment_size: Option<u32>,
    pub workgroup_size: Axes<u32>,
    pub grid_size: Axes<u64>,
}

/// A number that is bare in some records and a handle in others.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Id {
    Bare(u64),
    Handle(Handle),
}

impl From<Id> for u64 {
    fn from((Id::Bare(id) | Id::Handle(Handle { handle: id })): Id) -> Self {
        id
    }
}

/// An element of any array of `buffer_records`. Each kind has its own few of the optional fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// That of the record in the memory of the tool that wrote it. ROCm's validators require one.
    #[serde(skip_deserializing)]
    pub size: u64,
    pub kind: usize,
    pub operation: usize,
    pub thread_id: u32,
    pub correlation_id: Correlation,
    pub start_timestamp: Option<u64>,
    pub end_timestamp: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dispatch_info: Option<DispatchInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<Handle>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue_id: Option<Handle>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream_id: Option<Handle>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub src_agent_id: Option<Handle>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dst_agent_id: Option<Handle>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_memory: Option<String>,
    /// In hexadecimal; early versions have a handle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocation_size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub graph_exec_id: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub graph_node_id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_dispatch_count: Option<u64>,
}

/// An element of `callback_records.counter_collection`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CounterRecord {
    pub thread_id: u32,
    pub stream_id: Handle,
    pub dispatch_data: Record,
    pub records: Vec<CounterValue>,
}

#[derive(Serialize, Deserialize)]
pub struct CounterValue {
    pub counter_id: Handle,
    pub value: Option<f64>,
}
