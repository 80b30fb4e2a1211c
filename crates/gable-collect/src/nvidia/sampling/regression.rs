//! Finds the rates of each class of work, from samples that each hold parts of several.
//!
//! A sample's amount is the sum, over the work in it, of a rate times a duration. Launches fall on
//! the samples at ever different offsets, so least squares tells apart even those shorter than one.
//! Each sample is weighted by one over its time of work, which keeps the totals exact.

use std::collections::HashMap;

use super::signals::{Readings, Role, SIGNALS};
use super::window::Window;

/// The time of solving grows with the cube of this. Samples that hold other classes are left out.
const MOST_CLASSES: usize = 400;
/// Keeps the equations solvable when two classes only ever come together.
const RIDGE: f64 = 1e-9;
/// How far the edge of a kernel may lie from where its record has it.
const EDGE_NS: f64 = 500.0;
/// As much of that is the same in every launch, for each kernel in a sample, and so never averages out.
/// With six kernels in a sample, a good fit has been 30 points off.
const SAME_EDGE_NS: f64 = 120.0;
/// Neighbouring samples err alike, so errors are summed over runs of this many.
const RUN_SAMPLES: usize = 32;
/// How much of what [`keep_above_zero`] changes is still wrong, in a graph of kernels with known traffic.
const MISFIT_SHARE: f64 = 0.33;
/// A bound on the sweeps of [`keep_above_zero`], of which a few dozen usually do.
const SWEEPS: usize = 200;

/// What the samples say of one class.
pub(super) struct Estimate {
    pub rates: Readings,
    /// The largest standard error among them, as a share of a full rate.
    pub error: f64,
    /// How much of its work the samples hold.
    pub seen_ns: f64,
}

struct Equation {
    window: usize,
    run: usize,
    /// The unknowns in the sample, and how long each ran there.
    terms: Vec<(usize, f64)>,
    weight: f64,
    amounts: Readings,
}

/// Sums over the samples that hold one unknown.
#[derive(Clone, Copy, Default)]
struct Surroundings {
    samples: f64,
    work_ns: f64,
    kernels: f64,
    /// Of those kernels, since a misplaced edge moves work at its own kernel's rate.
    squared_rates: Readings,
}

/// The estimate of each class that the windows hold. `full` has each signal's highest rate.
pub(super) fn fit(windows: &[Window], full: &Readings) -> HashMap<usize, Estimate> {
    let (classes, equations) = equations(windows);
    let launches = launches_seen(windows);
    let size = classes.len();
    let mut normal = vec![vec![0.0; size]; size];
    let mut moments = vec![Readings::default(); size];
    let mut seen_ns = vec![0.0; size];
    for Equation { terms, weight, amounts, .. } in &equations {
        for &(row, ns) in terms {
            terms.iter().for_each(|&(column, other)| normal[row][column] += weight * ns * other);
            add(&mut moments[row], weight * ns, amounts);
            seen_ns[row] += ns;
        }
    }
    let inverse = invert(normal.clone());
    let free = Vec::from_iter(inverse.iter().map(|row| combine(row, moments.iter().enumerate())));
    let by_run = variances(&equations, &free, &inverse, |it| (it.window, it.run));
    let by_window = variances(&equations, &free, &inverse, |it| (it.window, 0));
    let mut rates = free.clone();
    keep_above_zero(&mut rates, &normal, &moments);
    let surroundings = surroundings(&equations, &rates);

    let estimate = |unknown: usize| {
        let Surroundings { samples, work_ns, kernels, squared_rates } = surroundings[unknown];
        // A perfect fit proves nothing if there were no more samples than unknowns.
        let same_edges = launches[&classes[unknown]] * kernels / samples;
        let edges = EDGE_NS.powi(2) + SAME_EDGE_NS.powi(2) * same_edges;
        let blur = edges * inverse[unknown][unknown] * samples / work_ns;
        let error = |signal: usize| {
            let scatter = by_run[unknown][signal].max(by_window[unknown][signal]);
            let misfit = MISFIT_SHARE * (rates[unknown][signal] - free[unknown][signal].max(0.0));
            (scatter + blur * squared_rates[signal] / kernels + misfit.powi(2)).sqrt()
                / full[signal]
        };
        let judged = (0..SIGNALS.len()).filter(|&signal| SIGNALS[signal].role == Role::Work);
        Estimate {
            rates: rates[unknown],
            error: judged.map(error).fold(0.0, f64::max),
            seen_ns: seen_ns[unknown],
        }
    };
    let solved = classes.iter().enumerate().filter(|&(unknown, _)| seen_ns[unknown] > 0.0);
    solved.map(|(unknown, &class)| (class, estimate(unknown))).collect()
}

fn surroundings(equations: &[Equation], rates: &[Readings]) -> Vec<Surroundings> {
    let squares = Vec::from_iter(rates.iter().map(|rates| rates.map(|rate| rate * rate)));
    let mut all = vec![Surroundings::default(); rates.len()];
    for Equation { terms, weight, .. } in equations {
        for &(unknown, _) in terms {
            let own = &mut all[unknown];
            own.samples += 1.0;
            own.work_ns += 1.0 / weight;
            own.kernels += terms.len() as f64;
            terms.iter().for_each(|&(other, _)| add(&mut own.squared_rates, 1.0, &squares[other]));
        }
    }
    all
}

/// By class. A launch that the windows hold in part counts in part.
fn launches_seen(windows: &[Window]) -> HashMap<usize, f64> {
    let mut launches = HashMap::new();
    for window in windows {
        window.overlaps(window.offset_ns, 0, |_, span, ns| {
            *launches.entry(span.class).or_default() += ns / (span.end_ns - span.start_ns) as f64;
        });
    }
    launches
}

/// Moves to the best rates of which none is negative, by Gauss and Seidel. A kernel works hardest in
/// its middle, and a free fit mimics that by giving it too much and its neighbours less than nothing.
fn keep_above_zero(rates: &mut [Readings], normal: &[Vec<f64>], moments: &[Readings]) {
    let neighbours = Vec::from_iter(normal.iter().enumerate().map(|(unknown, row)| {
        let others = row.iter().copied().enumerate();
        Vec::from_iter(others.filter(|&(other, factor)| other != unknown && factor != 0.0))
    }));
    rates.iter_mut().flatten().for_each(|rate| *rate = rate.max(0.0));
    for _ in 0..SWEEPS {
        for (unknown, neighbours) in neighbours.iter().enumerate() {
            let mut rests = moments[unknown];
            neighbours.iter().for_each(|&(other, factor)| add(&mut rests, -factor, &rates[other]));
            rates[unknown] = rests.map(|rest| (rest / normal[unknown][unknown]).max(0.0));
        }
    }
}

/// The class of each unknown, and an equation for each sample that holds some work.
fn equations(windows: &[Window]) -> (Vec<usize>, Vec<Equation>) {
    let mut seen_ns = HashMap::<usize, f64>::new();
    let mut equations = Vec::new();
    for (number, window) in windows.iter().enumerate() {
        let mut terms = vec![Vec::<(usize, f64)>::new(); window.samples.len()];
        window.overlaps(window.offset_ns, 0, |place, span, ns| {
            *seen_ns.entry(span.class).or_default() += ns;
            match terms[place].iter_mut().find(|(class, _)| *class == span.class) {
                Some((_, total_ns)) => *total_ns += ns,
                None => terms[place].push((span.class, ns)),
            }
        });
        let held = terms.into_iter().zip(&window.samples).enumerate();
        equations.extend(held.filter(|(_, (terms, _))| !terms.is_empty()).map(
            |(place, (terms, sample))| Equation {
                window: number,
                run: place / RUN_SAMPLES,
                weight: 1.0 / terms.iter().map(|(_, ns)| ns).sum::<f64>(),
                amounts: sample.rates.map(|rate| rate * sample.duration_ns()),
                terms,
            },
        ));
    }
    let mut classes = Vec::from_iter(seen_ns.keys().copied());
    classes.sort_unstable_by(|a, b| seen_ns[b].total_cmp(&seen_ns[a]).then(a.cmp(b)));
    classes.truncate(MOST_CLASSES);
    let unknowns = HashMap::<_, _>::from_iter(classes.iter().copied().zip(0..));
    equations.retain_mut(|equation| {
        let mut terms = equation.terms.iter_mut();
        terms.all(|(class, _)| unknowns.get(class).map(|&unknown| *class = unknown).is_some())
    });
    (classes, equations)
}

/// How much each rate would vary, if the errors of each cluster of samples were drawn anew.
fn variances(
    equations: &[Equation],
    rates: &[Readings],
    inverse: &[Vec<f64>],
    cluster: impl Fn(&Equation) -> (usize, usize),
) -> Vec<Readings> {
    let mut variances = vec![Readings::default(); rates.len()];
    for cluster in equations.chunk_by(|first, second| cluster(first) == cluster(second)) {
        let mut pulls = std::collections::BTreeMap::<usize, Readings>::new();
        for Equation { terms, weight, amounts, .. } in cluster {
            let mut rests = *amounts;
            terms.iter().for_each(|&(unknown, ns)| add(&mut rests, -ns, &rates[unknown]));
            for &(unknown, ns) in terms {
                add(pulls.entry(unknown).or_default(), weight * ns, &rests);
            }
        }
        for (variance, row) in variances.iter_mut().zip(inverse) {
            let shifts = combine(row, pulls.iter().map(|(&unknown, pull)| (unknown, pull)));
            add(variance, 1.0, &shifts.map(|shift| shift * shift));
        }
    }
    variances
}

fn add(totals: &mut Readings, factor: f64, more: &Readings) {
    totals.iter_mut().zip(more).for_each(|(total, more)| *total += factor * more);
}

/// The sum of some readings, each times the factor at its place.
fn combine<'a>(factors: &[f64], readings: impl Iterator<Item = (usize, &'a Readings)>) -> Readings {
    let mut sums = Readings::default();
    readings.for_each(|(place, readings)| add(&mut sums, factors[place], readings));
    sums
}

/// By Gauss and Jordan, in place. The matrix is positive definite, so any pivot will do.
fn invert(mut matrix: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
    for (place, row) in matrix.iter_mut().enumerate() {
        row[place] += RIDGE * row[place].max(1.0);
    }
    for pivot in 0..matrix.len() {
        let mut pivots = std::mem::take(&mut matrix[pivot]);
        let divisor = std::mem::replace(&mut pivots[pivot], 1.0);
        pivots.iter_mut().for_each(|value| *value /= divisor);
        for row in matrix.iter_mut().filter(|row| row.get(pivot).is_some_and(|it| *it != 0.0)) {
            let factor = std::mem::take(&mut row[pivot]);
            row.iter_mut().zip(&pivots).for_each(|(value, pivot)| *value -= factor * pivot);
        }
        matrix[pivot] = pivots;
    }
    matrix
}

#[cfg(test)]
mod tests {
    use super::super::alignment::align_roughly;
    use super::super::attribution::LARGEST_ERROR;
    use super::super::signals::{BUSY, DRAM_READ, ISSUE};
    use super::super::window::{Sample, Span};
    use super::*;

    const FULL: Readings = [100.0; SIGNALS.len()];
    /// That of the window which a graph of short kernels gets.
    const INTERVAL_NS: u64 = gable_wire::records::Wish::FINE_INTERVAL.as_nanos() as u64;

    /// Samples of kernels that come in turn, each with its duration and its rates of reading and
    /// issuing. Their records are `late_ns` after the samples' clock.
    fn window(kernels: &[(u64, f64, f64)], gap_ns: u64, late_ns: u64) -> Window {
        let sample = |place| Sample {
            start_ns: place * INTERVAL_NS,
            end_ns: (place + 1) * INTERVAL_NS,
            rates: Readings::default(),
        };
        let mut samples = Vec::from_iter((0..500).map(sample));
        let mut spans = Vec::new();
        let mut start_ns = 20 * INTERVAL_NS;
        for (class, &(duration_ns, read, issue)) in kernels.iter().enumerate().cycle() {
            let end_ns = start_ns + duration_ns;
            if end_ns > 480 * INTERVAL_NS {
                break;
            }
            for sample in &mut samples {
                let inside_ns =
                    end_ns.min(sample.end_ns).saturating_sub(start_ns.max(sample.start_ns));
                for (signal, rate) in [(BUSY, 100.0), (DRAM_READ, read), (ISSUE, issue)] {
                    sample.rates[signal] += rate * inside_ns as f64 / INTERVAL_NS as f64;
                }
            }
            spans.push(Span { start_ns: start_ns + late_ns, end_ns: end_ns + late_ns, class });
            start_ns = end_ns + gap_ns;
        }
        Window { samples, has: [true; SIGNALS.len()], spans, offset_ns: 0 }
    }

    #[test]
    fn kernels_shorter_than_a_sample_get_their_own_rates_though_the_clocks_differ() {
        let kernels = [(3100, 90.0, 5.0), (4700, 0.0, 80.0), (2300, 20.0, 20.0)];
        let mut window = window(&kernels, 1200, 30_000);
        align_roughly(&mut window);
        assert_eq!(window.offset_ns, -30_000);
        let estimates = fit(&[window], &FULL);
        for (class, (_, read, issue)) in kernels.into_iter().enumerate() {
            let Estimate { rates, error, .. } = estimates[&class];
            assert!((rates[DRAM_READ] - read).abs() < 0.1 && (rates[ISSUE] - issue).abs() < 0.1);
            assert!(error < 0.05, "{error}");
        }
    }

    /// By how many points the fit of an H200's window misses the reads of attention, and its own error.
    /// A line is a sample with its GB/s or a kernel with its class, of which attention's is 0.
    fn miss_and_error(table: &str) -> (f64, f64) {
        const ROOF: f64 = 4814.0;
        // The keys and the values of `bench/nvidia/gpt.py`.
        const BYTES: f64 = (2 * 8 * 12 * 512 * 64 * 2) as f64;
        let rows = |word| {
            let own = table.lines().filter_map(move |line| line.strip_prefix(word));
            own.map(|line| Vec::from_iter(line.split(' ').map(|it| it.parse::<u64>().unwrap())))
        };
        let samples = rows("sample ").map(|row| {
            let rates = std::array::from_fn(|at| if at == DRAM_READ { row[2] as f64 } else { 0.0 });
            Sample { start_ns: row[0], end_ns: row[1], rates }
        });
        let spans = rows("kernel ").map(|row| Span {
            start_ns: row[0],
            end_ns: row[1],
            class: row[2] as usize,
        });
        let spans = Vec::from_iter(spans);
        let attention = spans.iter().rfind(|span| span.class == 0).unwrap();
        let expected = BYTES / (attention.end_ns - attention.start_ns) as f64;
        let window = Window { samples: samples.collect(), has: [true; _], spans, offset_ns: 0 };
        let Estimate { rates, error, .. } = fit(&[window], &[ROOF; _])[&0];
        (100.0 * (rates[DRAM_READ] - expected).abs() / ROOF, 100.0 * error)
    }

    #[test]
    fn a_graph_of_short_kernels_is_settled_by_short_samples_and_known_not_to_be_by_long_ones() {
        let (miss, error) = miss_and_error(include_str!("h200/decoding-5us.txt"));
        assert!(miss < 6.0 && error < 3.0, "{miss} ± {error}");
        let (miss, error) = miss_and_error(include_str!("h200/decoding-20us.txt"));
        assert!(miss > 20.0 && error > 100.0 * LARGEST_ERROR, "{miss} ± {error}");
    }

    #[test]
    fn kernels_that_always_share_their_samples_alike_are_known_to_be_unsettled() {
        let window = window(&[(2000, 90.0, 5.0), (2000, 0.0, 80.0)], 500, 0);
        assert!(fit(&[window], &FULL).values().all(|estimate| estimate.error > 0.5));
    }
}
