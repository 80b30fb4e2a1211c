//! An operator's origin, in the `extdata` of its event and of its kernels' events.

use std::borrow::Cow;

use gable_model::timeline::{Origin, OriginId, Process, SourceLine, StringId};
use serde::{Deserialize, Serialize};

type Text<'a> = Option<Cow<'a, str>>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OriginRecord<'a> {
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    file: Text<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    function: Text<'a>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    module: Text<'a>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    dims: Text<'a>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    types: Text<'a>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    settings: Text<'a>,
    backward: bool,
}

impl<'a> OriginRecord<'a> {
    pub fn of(origin: OriginId, process: &'a Process) -> Self {
        let Origin { source, module, dims, types, settings, is_backward } = process.origins[origin];
        let text = |id: Option<StringId>| id.map(|id| process.strings[id].into());
        Self {
            file: text(source.map(|it| it.file)),
            line: source.map(|it| it.line),
            function: text(source.map(|it| it.function)),
            module: text(module),
            dims: text(dims),
            types: text(types),
            settings: text(settings),
            backward: is_backward,
        }
    }

    pub fn add_to(self, process: &mut Process) -> OriginId {
        let [file, function, module, dims, types, settings] =
            [self.file, self.function, self.module, self.dims, self.types, self.settings]
                .map(|text| text.map(|text| process.strings.intern(&text)));
        let source = || Some(SourceLine { file: file?, line: self.line?, function: function? });
        let is_backward = self.backward;
        process.origins.intern(Origin {
            source: source(),
            module,
            dims,
            types,
            settings,
            is_backward,
        })
    }
}
