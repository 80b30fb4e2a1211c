//! Verdicts for kernels, from the shapes of the operators that launched them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Shape, ShapeCost, ShapeVerdict};

/// What limits most of a kernel's time.
#[derive(Clone, Debug, PartialEq)]
pub struct KernelShape {
    /// The costliest of its shapes that have this limiter.
    pub shape: Shape,
    /// The verdict of that shape.
    pub verdict: ShapeVerdict,
    /// As in that shape's [work](super::Work::misaligned).
    pub misaligned: Option<(u64, u64)>,
    /// The kernel's time in all shapes that have this limiter.
    pub gpu_ns: u64,
}

/// By the names of the kernels. One counts in a shape only if it takes most of that shape's time,
/// since the others there convert or gather for it.
pub fn kernel_shapes(shapes: &BTreeMap<Shape, ShapeCost>) -> BTreeMap<Arc<str>, KernelShape> {
    let mut by_limiter = BTreeMap::<_, Vec<_>>::new();
    for (shape, cost) in shapes {
        let main = cost.kernels.iter().find(|&(_, &ns)| ns > cost.gpu_ns / 2);
        if let Some(((name, &ns), verdict)) = main.zip(cost.verdict(shape).ok()) {
            by_limiter.entry((name, verdict.limiter)).or_default().push((ns, shape, verdict));
        }
    }
    let mut best = BTreeMap::<Arc<str>, KernelShape>::new();
    for ((name, _), all) in by_limiter {
        let gpu_ns = all.iter().map(|&(ns, ..)| ns).fold(0, u64::saturating_add);
        let costliest = all.into_iter().max_by_key(|&(ns, ..)| ns);
        let is_better = best.get(name).is_none_or(|other| other.gpu_ns < gpu_ns);
        if let Some((_, shape, verdict)) = costliest.filter(|_| is_better) {
            let misaligned = shapes[shape].work.misaligned;
            best.insert(
                Arc::clone(name),
                KernelShape { shape: shape.clone(), verdict, misaligned, gpu_ns },
            );
        }
    }
    best
}
