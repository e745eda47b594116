//! A process that does nothing, and links the same shared libraries as backturn.

fn main() {
    // This pulls in the maths library, as backturn's sizes do.
    std::hint::black_box(std::hint::black_box(2.0_f64).powf(std::hint::black_box(0.5)));
}
