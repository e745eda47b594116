//! Cutting a long text into blocks of lines, so that two versions can be compared block by block
//! before any is split into lines. The content decides where a block ends, so an edit changes only
//! the blocks around it.

/// For a shorter text, a list of all its lines takes too little memory to matter.
pub(crate) const WORTH_CUTTING: usize = 1 << 20;
const FEWEST_LINES: usize = 16;
/// A block ends after about this many further lines.
const USUAL_LINES: u32 = 128;

/// `lines` are all those of `text`.
pub(crate) fn cut<'a>(mut text: &'a [u8], lines: impl Iterator<Item = &'a [u8]>) -> Vec<&'a [u8]> {
    let mut blocks = Vec::new();
    let (mut recent, mut count, mut length) = (0_u32, 0, 0);
    for line in lines {
        // Its low bits depend on the last few lines, which vary even where single lines repeat.
        recent = (recent << 1) ^ crc32fast::hash(line);
        count += 1;
        length += line.len();
        if count >= FEWEST_LINES && recent.is_multiple_of(USUAL_LINES) {
            blocks.extend(text.split_off(..length));
            (count, length) = (0, 0);
        }
    }
    blocks.extend(Some(text).filter(|rest| !rest.is_empty()));
    blocks
}
