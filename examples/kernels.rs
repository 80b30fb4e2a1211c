//! Four kernels with four different limits, for `gable profile` to tell apart. It marks nothing:
//! gable finds the functions by itself.

use std::hint::black_box;

const ROUNDS: usize = 20;
const STREAM_LENGTH: usize = 20_000_000;
const ORDER: usize = 384;
const LINKS: usize = 1 << 25;

/// Two FLOPs for every 24 bytes, from arrays that no cache holds.
#[inline(never)]
fn stream_triad(a: &mut [f64], b: &[f64], c: &[f64]) {
    for (a, (b, c)) in a.iter_mut().zip(b.iter().zip(c)) {
        *a = c.mul_add(3.0, *b);
    }
}

/// Keeps a tile of the result in registers, so that each loaded number is used several times.
#[inline(never)]
fn matrix_product(c: &mut [[f32; ORDER]], a: &[[f32; ORDER]], b: &[[f32; ORDER]]) {
    const ROWS: usize = 6;
    const COLUMNS: usize = 16;
    for column in (0..ORDER).step_by(COLUMNS) {
        for (c, a) in c.as_chunks_mut::<ROWS>().0.iter_mut().zip(a.as_chunks::<ROWS>().0) {
            let mut tile = [[0.0; COLUMNS]; ROWS];
            for (k, b) in b[..ORDER].iter().enumerate() {
                for (sums, a) in tile.iter_mut().zip(a) {
                    for (sum, b) in sums.iter_mut().zip(&b[column..column + COLUMNS]) {
                        *sum = a[k].mul_add(*b, *sum);
                    }
                }
            }
            for (c, sums) in c.iter_mut().zip(tile) {
                c[column..column + COLUMNS].copy_from_slice(&sums);
            }
        }
    }
}

/// Each load tells where the next one is.
#[inline(never)]
fn chase_pointers(links: &[u32], mut at: u32) -> u32 {
    for _ in 0..50_000 {
        at = links[at as usize];
    }
    at
}

/// The compiler may not reorder a floating-point sum, so it takes one term at a time.
#[inline(never)]
fn harmonic_sum(terms: u32) -> f64 {
    (1..terms).map(|term| 1.0 / f64::from(term)).sum()
}

/// Setting up shows too: the system takes its time to hand out fresh memory.
#[inline(never)]
fn fill_arrays() -> (&'static mut [f64], &'static [u32]) {
    let next = |link: usize| ((1_664_525 * link + 1_013_904_223) % LINKS) as u32;
    let links: Vec<_> = (0..LINKS).map(next).collect();
    (vec![2.0; 3 * STREAM_LENGTH].leak(), links.leak())
}

fn main() {
    let (numbers, links) = fill_arrays();
    let (a, rest) = numbers.split_at_mut(STREAM_LENGTH);
    let (b, c) = rest.split_at(STREAM_LENGTH);
    let [mut product, left, right] = [1.0, 2.0, 3.0].map(|value| vec![[value; ORDER]; ORDER]);
    let mut at = 0;
    let mut sum = 0.0;
    for _ in 0..ROUNDS {
        stream_triad(black_box(a), b, c);
        for _ in 0..10 {
            matrix_product(black_box(&mut product), &left, &right);
        }
        at = chase_pointers(links, at);
        sum += harmonic_sum(black_box(10_000_000));
    }
    println!("triad {}, product {}, link {at}, sum {sum:.3}", a[0], product[0][0]);
}
