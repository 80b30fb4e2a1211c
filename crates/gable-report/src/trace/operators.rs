//! A framework's operators, by name and by the line that called them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gable_metrics::timeline::{
    OperatorCost, OperatorGroup, OperatorUse, Operators, ShapeCost, Source, Work,
};
use gable_model::module_pattern;
use serde_json::{Value, json};

use crate::ColumnKind::{Name, Text};
use crate::cells::{count, numbers, share, time, unknown};
use crate::{Cell, Link, Table};

pub(crate) const IN_WINDOWS: &str = "operators were recorded only in windows";

/// Such as `train.py:37`.
pub(crate) fn place(source: &Source) -> String {
    format!(
        "{}:{}",
        Path::new(&*source.file).file_name().unwrap_or_default().display(),
        source.line
    )
}

pub(super) fn source_json(source: &Source) -> Value {
    json!({"file": *source.file, "line": source.line, "function": *source.function})
}

/// The module of some uses that have one pattern, or that pattern if they have several.
pub(crate) fn modules(uses: &[(&OperatorUse, &OperatorCost)]) -> Option<String> {
    let first = uses.first()?.0.module.as_deref()?;
    let is_one = uses.iter().all(|(one, _)| one.module.as_deref() == Some(first));
    Some(if is_one { first.to_owned() } else { module_pattern(first) })
}

fn by_name(operators: &Operators) -> Vec<OperatorGroup<'_, &str>> {
    OperatorGroup::all(&operators.uses, |it| &*it.name)
}

/// The tables, with their titles.
pub(super) fn tables(operators: &Operators) -> [(&'static str, Table); 2] {
    let by_name = by_name(operators);
    let all_gpu_ns =
        by_name.iter().map(|it| it.cost.launched().gpu_ns).fold(0, u64::saturating_add);
    let has_gpu = all_gpu_ns > 0;
    let if_whole = |cell| if operators.are_partial { unknown(IN_WINDOWS) } else { cell };
    let on_gpu = |cost: &OperatorCost| {
        let all = cost.launched();
        [count(all.kernels), time(all.gpu_ns as f64), share(all.gpu_ns, all_gpu_ns)]
            .into_iter()
            .filter(|_| has_gpu)
    };
    let gpu_columns =
        || numbers(["Kernels", "On the GPU", "Share"]).into_iter().filter(|_| has_gpu);

    let columns = [Name.titled("Name")].into_iter().chain(gpu_columns());
    let columns = columns.chain(numbers(["Calls", "On the CPU", "Self"])).collect();
    let rows = by_name.iter().map(|OperatorGroup { key, cost, .. }| {
        let on_cpu = [count(cost.calls), time(cost.cpu_ns as f64), time(cost.self_cpu_ns as f64)];
        [Cell::text(key)].into_iter().chain(on_gpu(cost)).chain(on_cpu.map(if_whole)).collect()
    });
    let names = Table { columns, rows: rows.collect() };

    let placed = operators.uses.iter().filter(|(one, _)| one.source.is_some());
    // The layers of a `Sequential` share a line and a pattern, but are alike only if their operators are.
    let mut operators_of = BTreeMap::<_, BTreeSet<_>>::new();
    for (one, _) in placed.clone().filter(|(one, _)| !one.is_backward) {
        operators_of.entry((&one.source, &one.module)).or_default().insert(&one.name);
    }
    let by_line = OperatorGroup::all(placed, |it| {
        (
            &it.source,
            it.module.as_deref().map(module_pattern),
            operators_of.get(&(&it.source, &it.module)),
        )
    });
    let time_of =
        |cost: &OperatorCost| if has_gpu { cost.launched().gpu_ns } else { cost.self_cpu_ns };
    let rows = by_line.iter().filter(|group| time_of(&group.cost) > 0).map(|group| {
        let (source, ..) = &group.key;
        let backward = group.uses.iter().filter(|(one, _)| one.is_backward);
        let backward_ns = backward.map(|(_, cost)| time_of(cost)).fold(0, u64::saturating_add);
        let costliest = OperatorGroup::all(group.uses.iter().copied(), |it| &*it.name);
        vec![
            Cell::text(source.as_ref().map(place).unwrap_or_default())
                .linked((*source).clone().map(Link::Line)),
            Cell::text(modules(&group.uses).unwrap_or_default()),
            time(time_of(&group.cost) as f64),
            share(backward_ns, time_of(&group.cost)),
            Cell::text(costliest.first().map_or("", |it| it.key)),
        ]
    });
    let columns = [Text.titled("Line"), Text.titled("Module")].into_iter();
    let columns =
        columns.chain(numbers([if has_gpu { "On the GPU" } else { "In operators" }, "Backward"]));
    let columns = columns.chain([Text.titled("Costliest operator")]).collect();
    [("Operators", names), ("Lines of Python", Table { columns, rows: rows.collect() })]
}

/// A quantity of one call, summed over all. `None` unless it is known for each.
fn total<'a>(
    costs: impl Iterator<Item = &'a ShapeCost>,
    of_call: fn(&Work) -> Option<f64>,
) -> Option<u64> {
    let each =
        costs.map(|it| Some(of_call(&it.work).filter(|_| !it.is_replayed)? * it.calls as f64));
    each.reduce(|a, b| Some(a? + b?))?.map(|total| total as u64)
}

/// The `operators` of the JSON report.
pub(super) fn json(operators: &Operators) -> Vec<Value> {
    let if_whole = |number: u64| Some(number).filter(|_| !operators.are_partial);
    let with_cost = |mut object: Value, cost: &OperatorCost| {
        object["calls"] = if_whole(cost.calls).into();
        object["kernels"] = cost.launched().kernels.into();
        object["gpu_ns"] = cost.launched().gpu_ns.into();
        object["cpu_ns"] = if_whole(cost.cpu_ns).into();
        object["self_cpu_ns"] = if_whole(cost.self_cpu_ns).into();
        object
    };
    let mut costs_by_name = BTreeMap::<_, Vec<_>>::new();
    let mut costs_by_shape = BTreeMap::<_, Vec<_>>::new();
    for (shape, cost) in operators.shapes.iter().filter(|_| !operators.are_partial) {
        let arguments = (shape.dims.as_deref(), shape.types.as_deref());
        costs_by_name.entry(&*shape.operator).or_default().push(cost);
        costs_by_shape.entry((&*shape.operator, arguments)).or_default().push(cost);
    }
    let with_work = |mut object: Value, costs: Option<&Vec<&ShapeCost>>| {
        let costs = || costs.into_iter().flatten().copied();
        object["flops"] = total(costs(), |work| work.flops).into();
        object["bytes"] = total(costs(), |work| work.bytes).into();
        object
    };
    let operator = |group: OperatorGroup<'_, &str>| {
        let uses = || group.uses.iter().copied();
        let shapes = OperatorGroup::all(uses(), |it| (it.dims.as_deref(), it.types.as_deref()));
        let shapes =
            shapes.into_iter().map(|OperatorGroup { key: (dims, types), cost, .. }| {
                let costs = costs_by_shape.get(&(group.key, (dims, types)));
                let dims = dims.and_then(|dims| serde_json::from_str::<Value>(dims).ok());
                let types = types.map(|types| Vec::from_iter(types.split(',')));
                with_cost(with_work(json!({"dims": dims, "types": types}), costs), &cost)
            });
        let callers = OperatorGroup::all(uses(), |it: &OperatorUse| {
            (&it.source, it.module.as_deref(), it.is_backward)
        });
        let callers = callers.into_iter().map(
            |OperatorGroup { key: (source, module, backward), cost, .. }| {
                let source = source.as_ref().map(source_json);
                with_cost(
                    json!({"source": source, "module": module, "is_backward": backward}),
                    &cost,
                )
            },
        );
        let kernels = group.cost.kernels.iter().map(|(name, launched)| {
            json!({"name": **name, "calls": launched.kernels, "gpu_ns": launched.gpu_ns})
        });
        let mut object = with_cost(
            with_work(json!({"name": group.key}), costs_by_name.get(group.key)),
            &group.cost,
        );
        object["shapes"] = shapes.collect();
        object["callers"] = callers.collect();
        object["kernel_names"] = kernels.collect();
        object
    };
    by_name(operators).into_iter().map(operator).collect()
}
