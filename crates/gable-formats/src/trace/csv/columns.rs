//! Finding columns by any of their names, and reading their fields.

use std::borrow::Cow;

use gable_model::spreadsheet::unguarded;

use crate::delimited::{Damage, Fields, Header, Row, integer, text, unquote};

macro_rules! columns {
    ($($column:ident = [$($name:literal),+],)*) => {
        /// A column of any of the files.
        #[derive(Clone, Copy)]
        pub(super) enum Column { $($column),* }
        /// The names of each column: rocprofv3's latest first, rocprof v1's last.
        const NAMES: &[&[&str]] = &[$(&[$($name),+]),*];
    };
}

columns! {
    Guid = ["Guid"],
    Start = ["Start_Timestamp", "BeginNs"],
    End = ["End_Timestamp", "EndNs"],
    Process = ["Process_Id", "pid"],
    Thread = ["Thread_Id", "tid"],
    Correlation = ["Correlation_Id"],
    Agent = ["Agent_Id", "gpu-id"],
    Queue = ["Queue_Id"],
    Stream = ["Stream_Id"],
    Executable = ["Graph_Exec_Id"],
    Node = ["Graph_Node_Id"],
    Dispatch = ["Dispatch_Id", "Index"],
    KernelName = ["Kernel_Name"],
    Shared = ["LDS_Block_Size", "Group_Segment_Size", "lds"],
    Scratch = ["Scratch_Size", "Private_Segment_Size", "scr"],
    VectorRegisters = ["VGPR_Count", "arch_vgpr", "vgpr"],
    AccumulationRegisters = ["Accum_VGPR_Count", "accum_vgpr"],
    ScalarRegisters = ["SGPR_Count", "sgpr"],
    WorkgroupX = ["Workgroup_Size_X", "Workgroup_Size", "wgr"],
    WorkgroupY = ["Workgroup_Size_Y"],
    WorkgroupZ = ["Workgroup_Size_Z"],
    GridX = ["Grid_Size_X", "Grid_Size", "grd"],
    GridY = ["Grid_Size_Y"],
    GridZ = ["Grid_Size_Z"],
    CounterName = ["Counter_Name"],
    CounterValue = ["Counter_Value"],
    Direction = ["Direction"],
    Source = ["Source_Agent_Id"],
    Destination = ["Destination_Agent_Id"],
    Bytes = ["Bytes", "Allocation_Size"],
    Peer = ["Peer"],
    HostMemory = ["Host_Memory"],
    Operation = ["Operation"],
    Address = ["Address"],
    Domain = ["Domain"],
    Function = ["Function"],
    KernelCount = ["Kernel_Dispatch_Count"],
    NodeId = ["Node_Id"],
    LogicalNodeId = ["Logical_Node_Id"],
    AgentType = ["Agent_Type"],
    Name = ["Name"],
    Vendor = ["Vendor_Name"],
    Product = ["Product_Name"],
    Model = ["Model_Name"],
    LostRecords = ["Lost_Records"],
    TotalDuration = ["TotalDurationNs"],
}

/// A header has one of these, whichever file it is of.
pub(super) const MARKS: [&str; 6] =
    ["Start_Timestamp", "BeginNs", "Kernel_Name", "Agent_Type", "Lost_Records", "TotalDurationNs"];

/// Where the columns of one file are.
pub(super) struct Columns {
    pub header: Header,
    places: Vec<Option<usize>>,
}

impl Columns {
    pub fn new(header: &Header) -> Self {
        let places = NAMES.iter().map(|names| header.find(names)).collect();
        Self { header: header.clone(), places }
    }

    pub fn has(&self, column: Column) -> bool {
        self.places[column as usize].is_some()
    }

    pub fn record<'a>(&'a self, row: &Row<'a>) -> Result<Record<'a>, Damage> {
        let fields = row.split(&self.header).or_else(|damage| match damage {
            Damage::OpenQuote => Err(damage),
            _ => self.split_around_name(row).or_else(|| self.split_short(row)).ok_or(damage),
        })?;
        Ok(Record { columns: self, fields })
    }

    /// rocprofv2's header names `sig` and `obj`, and its rows lack them. Where they are, they are
    /// hexadecimal, so a row that was cut is not taken for one of these.
    fn split_short<'a>(&self, row: &Row<'a>) -> Option<Vec<&'a [u8]>> {
        let place =
            self.header.find(&["sig"]).filter(|&at| self.header.find(&["obj"]) == Some(at + 1))?;
        let mut fields = Vec::from_iter(Fields::new(row.bytes, self.header.delimiter));
        let is_short = fields.len() + 2 == self.header.names.len()
            && !unquote(fields.get(place)?).starts_with(b"0x");
        is_short.then(|| {
            fields.splice(place..place, [&[][..]; 2]);
            fields
        })
    }

    /// rocprofv3 does not escape the quotes in a marker's text, so its commas may look like ends
    /// of fields. The fields before and after the text are plain, and what is between is the text.
    fn split_around_name<'a>(&self, row: &Row<'a>) -> Option<Vec<&'a [u8]>> {
        let name = self.places[Column::Function as usize];
        let name = name.or(self.places[Column::KernelName as usize])?;
        let delimiter = self.header.delimiter;
        let mut from_left = Fields::new(row.bytes, delimiter);
        let mut fields: Vec<_> = from_left.by_ref().take(name).collect();
        let remaining = self.header.names.len() - name;
        let from_right: Vec<_> =
            from_left.rest().rsplitn(remaining, |&at| at == delimiter).collect();
        let (text, numbers) = from_right.split_last()?;
        let is_whole = from_right.len() == remaining
            && matches!(text, [b'"', .., b'"'])
            && numbers.iter().all(|field| integer(field).is_some());
        fields.extend(from_right.iter().rev());
        is_whole.then_some(fields)
    }
}

/// The fields of one row.
pub(super) struct Record<'a> {
    columns: &'a Columns,
    pub fields: Vec<&'a [u8]>,
}

impl<'a> Record<'a> {
    /// A field as written; empty if there is no such column.
    pub fn field(&self, column: Column) -> &'a [u8] {
        self.columns.places[column as usize].map_or(&[], |place| self.fields[place])
    }

    /// Fails for a row that names nothing, such as one of totals that was added in a spreadsheet.
    pub fn check_named(&self) -> Result<(), String> {
        let mut names = [Column::KernelName, Column::Function, Column::Direction].into_iter();
        match names.find(|&column| self.columns.has(column)) {
            Some(column) if self.field(column).trim_ascii().is_empty() => {
                Err(self.complaint(column, "a name"))
            }
            _ => Ok(()),
        }
    }

    pub fn text(&self, column: Column) -> Cow<'a, str> {
        match text(self.field(column)) {
            Cow::Borrowed(text) => unguarded(text).into(),
            Cow::Owned(text) => unguarded(&text).to_owned().into(),
        }
    }

    /// A whole number; nothing if the field is empty or there is no such column.
    pub fn number<T: TryFrom<u64>>(&self, column: Column) -> Result<Option<T>, String> {
        let field = self.field(column);
        if unquote(field).is_empty() {
            return Ok(None);
        }
        let number = integer(field).and_then(|number| T::try_from(number).ok());
        number.map(Some).ok_or_else(|| self.complaint(column, "a whole number"))
    }

    /// An id, for which 0 stands for none.
    pub fn id<T: TryFrom<u64> + Default>(&self, column: Column) -> Result<T, String> {
        Ok(self.number(column)?.unwrap_or_default())
    }

    /// The reason to leave out a row whose field is not what is `expected`.
    pub fn complaint(&self, column: Column, expected: &str) -> String {
        let place = self.columns.places[column as usize];
        let name = place.map_or(NAMES[column as usize][0], |at| &self.columns.header.names[at]);
        let value: String = self.text(column).chars().take(40).collect();
        let was_rounded = value.contains("E+") || value.contains("e+");
        let fix =
            if was_rounded { "; a spreadsheet has rounded it, so use the original" } else { "" };
        format!("its {name} is {value:?}, not {expected}{fix}")
    }
}
