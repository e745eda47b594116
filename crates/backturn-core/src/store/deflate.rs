//! A zlib encoder that gives up size for speed: one greedy pass, with the fixed codes of
//! RFC 1951. On source code it is over twice as quick as the quickest level of libdeflate or zlib-rs,
//! and its output is as large as the latter's.

use std::hint::select_unpredictable;

use libdeflater::Adler32;

/// How far back a match may lie.
const WINDOW: usize = 32 << 10;
const SLOTS: usize = 4096;
/// Matches are measured in strides of this many bytes, up to `LONGEST`.
const STRIDE: usize = 32;
const LONGEST: usize = 256;
const LARGEST_STORED_BLOCK: usize = u16::MAX as usize;
/// Enough of a piece to tell media and archives, which do not shrink, from the rest.
const SAMPLE: usize = 16 << 10;

/// One zlib stream, made from pieces.
pub(super) struct Deflater(Adler32);

impl Deflater {
    pub(super) fn begin(out: &mut Vec<u8>) -> Self {
        out.extend([0x78, 0x01]);
        Self(Adler32::new())
    }

    /// A piece must be under 4 GiB, and no match reaches into an earlier one.
    pub(super) fn add(&mut self, piece: &[u8], out: &mut Vec<u8>) {
        self.0.update(piece);
        let start = out.len();
        let mut shrinks = |bytes: &[u8]| {
            out.truncate(start);
            write_block(bytes, out);
            out.len() - start < bytes.len()
        };
        let is_promising = piece.len() < 8 * SAMPLE || shrinks(&piece[piece.len() / 2..][..SAMPLE]);
        if !(is_promising && shrinks(piece)) {
            out.truncate(start);
            for block in piece.chunks(LARGEST_STORED_BLOCK) {
                let length = block.len() as u16;
                out.push(0);
                out.extend([length, !length].map(u16::to_le_bytes).as_flattened());
                out.extend(block);
            }
        }
    }

    pub(super) fn finish(self, out: &mut Vec<u8>) {
        const EMPTY_LAST_BLOCK: [u8; 2] = [0b011, 0];
        out.extend(EMPTY_LAST_BLOCK);
        out.extend(self.0.sum().to_be_bytes());
    }
}

/// Appends a block that is not the last, and an empty stored one so as to end on a whole byte.
fn write_block(data: &[u8], out: &mut Vec<u8>) {
    const FIXED_BLOCK: Code = Code { bits: 0b010, count: 3 };
    const STORED_BLOCK: Code = Code { bits: 0, count: 3 };
    let start = out.len();
    // No byte takes more than nine bits, and a flush writes a whole word.
    out.resize(start + data.len() + data.len() / 8 + 16, 0);
    let mut bits = Bits { out: &mut out[start..], at: 0, pending: 0, count: 0 };
    bits.put(FIXED_BLOCK);
    let done = write_matches(data, &mut bits);
    for &byte in &data[done..] {
        bits.put(LITERALS[usize::from(byte)]);
        bits.flush();
    }
    bits.put(Code::of_symbol(256));
    bits.put(STORED_BLOCK);
    bits.flush();
    let end = start + bits.at + usize::from(bits.count > 0);
    out.truncate(end);
    out.extend([0, 0, 0xff, 0xff]);
}

/// Encodes `data` up to its last stride, and returns how far that is.
fn write_matches(data: &[u8], bits: &mut Bits<'_>) -> usize {
    // Where six bytes were last seen, with the first four of them: a miss then costs one load.
    let mut seen = [(u32::MAX - WINDOW as u32, 0); SLOTS];
    let (mut at, end) = (0, data.len().saturating_sub(STRIDE));
    while at < end {
        let word = word_at(data, at);
        let slot = word.wrapping_mul(0x9e37_79b1_85eb_ca87 << 16) >> (64 - SLOTS.ilog2());
        let (from, first) = std::mem::replace(&mut seen[slot as usize], (at as u32, word as u32));
        let gap = (at as u32).wrapping_sub(from).wrapping_sub(1);
        if (first ^ word as u32) | (gap / WINDOW as u32) != 0 {
            bits.put(LITERALS[usize::from(word as u8)]);
            bits.flush();
            at += 1;
            continue;
        }
        let common_after = |length| common(data, at + length, from as usize + length);
        let mut length = common_after(0);
        let mut goes_on = length == STRIDE;
        while goes_on && length < LONGEST && at + length < end {
            let more = common_after(length);
            (length, goes_on) = (length + more, more == STRIDE);
        }
        bits.put(LENGTHS[(length - 3) % LENGTHS.len()]);
        bits.put_distance(gap);
        bits.flush();
        at += length;
    }
    at
}

fn word_at(data: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(data[at..at + 8].try_into().expect("eight bytes"))
}

/// How many bytes agree at two places, up to a stride. Branches here would mostly be mispredicted.
#[inline(always)]
fn common(data: &[u8], here: usize, there: usize) -> usize {
    let (here, there) = (&data[here..here + STRIDE], &data[there..there + STRIDE]);
    let bits = [24, 16, 8, 0].into_iter().fold(0, |later, at| {
        let differing = word_at(here, at) ^ word_at(there, at);
        select_unpredictable(differing == 0, 64 + later, differing.trailing_zeros())
    });
    bits as usize / 8
}

/// Bits in the order that they are written, the lowest first.
#[derive(Clone, Copy)]
struct Code {
    bits: u16,
    count: u16,
}

impl Code {
    const fn of_symbol(symbol: u16) -> Self {
        let (code, count) = match symbol {
            0..144 => (0x30 + symbol, 8),
            144..256 => (0x190 + symbol - 144, 9),
            256..280 => (symbol - 256, 7),
            _ => (0xc0 + symbol - 280, 8),
        };
        Self { bits: code.reverse_bits() >> (16 - count), count }
    }

    /// For a match of `above_three` + 3 bytes, which is under 258.
    const fn of_length(above_three: u16) -> Self {
        let extra = (above_three | 4).ilog2() as u16 - 2;
        let Self { bits, count } = Self::of_symbol(257 + 4 * extra + (above_three >> extra));
        Self { bits: bits | (above_three % (1 << extra)) << count, count: count + extra }
    }
}

macro_rules! table {
    ($length:expr, $entry:expr) => {{
        let mut table = [$entry(0); $length];
        let mut index = 0;
        while index < $length {
            table[index] = $entry(index as _);
            index += 1;
        }
        table
    }};
}

static LITERALS: [Code; 256] = table!(256, Code::of_symbol);
static LENGTHS: [Code; 256] = table!(256, Code::of_length);
static REVERSED: [u8; 32] = table!(32, u8::reverse_bits);

struct Bits<'a> {
    out: &'a mut [u8],
    at: usize,
    pending: u64,
    count: u32,
}

impl Bits<'_> {
    fn put(&mut self, code: Code) {
        self.pending |= u64::from(code.bits) << self.count;
        self.count += u32::from(code.count);
    }

    /// `gap` is one less than the distance.
    fn put_distance(&mut self, gap: u32) {
        let extra = (gap | 2).ilog2() - 1;
        let symbol = REVERSED[(2 * extra + (gap >> extra)) as usize % REVERSED.len()] >> 3;
        self.pending |= u64::from(u32::from(symbol) | (gap % (1 << extra)) << 5) << self.count;
        self.count += 5 + extra;
    }

    /// Leaves under eight bits pending, which are written too.
    fn flush(&mut self) {
        self.out[self.at..self.at + 8].copy_from_slice(&self.pending.to_le_bytes());
        self.at += self.count as usize / 8;
        self.pending >>= self.count & 56;
        self.count &= 7;
    }
}

/// Deflates `data` in pieces of a size, and panics unless two other inflaters give it back.
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) fn check_round_trip(data: &[u8], piece: usize) -> usize {
    use std::io::Read;
    let mut packed = Vec::new();
    let mut deflater = Deflater::begin(&mut packed);
    data.chunks(piece).for_each(|piece| deflater.add(piece, &mut packed));
    deflater.finish(&mut packed);

    let mut back = vec![0; data.len()];
    let length = libdeflater::Decompressor::new().zlib_decompress(&packed, &mut back);
    assert!(length == Ok(data.len()) && back == data, "libdeflate: {length:?}");
    let (mut rest, mut back) = (&packed[..], Vec::new());
    let length = super::pack::Inflater::new(&mut rest).read_to_end(&mut back);
    assert!(length.is_ok() && back == data && rest.is_empty(), "zlib-rs: {length:?}");
    packed.len()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn noise(rng: &mut Rng, length: usize) -> Vec<u8> {
        (0..length).map(|_| rng.u8(..)).collect()
    }

    #[test]
    fn every_length_and_every_class_of_distance_comes_back() {
        let mut rng = Rng::with_seed(1);
        let edges = (1..=16).flat_map(|bit| [2, 3].map(|lead| lead << bit >> 2));
        let distances = edges.flat_map(|edge| [edge, edge + 1]).map(|distance| (distance, 300));
        for (distance, length) in distances.chain((1..600).map(|length| (700, length))) {
            // Zeros fill no slots, and make the whole worth compressing.
            let mut data = noise(&mut rng, distance.min(700));
            data.resize(distance, 0);
            (0..length).for_each(|at| data.push(data[at]));
            data.extend(noise(&mut rng, 40));
            data.extend([0; 400]);
            assert!(check_round_trip(&data, usize::MAX) < data.len());
        }
    }

    #[test]
    fn random_mixtures_come_back() {
        let mut rng = Rng::with_seed(2);
        for round in 0..600 {
            let (size, mut data) = (if round < 550 { round } else { rng.usize(..200_000) }, vec![]);
            while data.len() < size {
                let (from, length) = (rng.usize(..=data.len()), 1 << rng.u32(..10));
                match rng.u8(..4) {
                    0 => data.extend(noise(&mut rng, length / 8)),
                    1 => data.extend(vec![rng.choice([0, b' ', 0xff]).unwrap(); length]),
                    _ => data.extend_from_within(from..data.len().min(from + length)),
                }
            }
            check_round_trip(&data[..size], usize::MAX);
            check_round_trip(&data[..size], rng.usize(1..=size.max(1)).max(size / 20));
        }
    }

    #[test]
    fn text_shrinks_and_noise_hardly_grows() {
        let text = include_bytes!("deflate.rs");
        assert!(check_round_trip(text, usize::MAX) < text.len() * 6 / 10);
        for size in [1000, 100_000, 300_000] {
            let nine_bit_bytes: Vec<u8> =
                noise(&mut Rng::with_seed(3), size).iter().map(|byte| byte | 0xc0).collect();
            assert!(check_round_trip(&nine_bit_bytes, usize::MAX) <= size + 40);
        }
    }
}
