//! Rust's jump tables, trait objects, threads and unwinding.

use std::hint::black_box;

struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        println!("dropped");
    }
}

#[inline(never)]
fn choose(which: u32) -> u32 {
    let _guard = (which > 4).then(|| Guard);
    match which {
        0 => black_box(3),
        1 => black_box(which) * 9,
        2 => black_box(which).pow(5),
        3 => black_box(which) ^ 6,
        4 => black_box(which) + 70,
        _ => std::panic::resume_unwind(Box::new(which)),
    }
}

fn main() {
    let work = || (0..7).map(|which| std::panic::catch_unwind(|| choose(black_box(which))).ok());
    println!("{:?}", std::thread::spawn(move || work().collect::<Vec<_>>()).join().unwrap());
}
