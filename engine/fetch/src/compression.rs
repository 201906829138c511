//! Compressed streams, told apart by their first bytes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use lzma_rust2::XzReader;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::source::is_file_name;

/// `xz -9` needs 65 MiB, and a file may ask for 4 GiB. `ruzstd` has a limit of its own.
const MOST_XZ_MEMORY_KIB: u32 = 520 << 10;

/// `disk.img` for `disk.img.xz`. `None` unless `name` is that of one compressed file.
pub(crate) fn name_inside(name: &str) -> Option<&str> {
    let (stem, extension) = name.rsplit_once('.')?;
    let is_compressed = ["gz", "xz", "zst", "bz2"].contains(&extension);
    (is_compressed && is_file_name(stem) && !stem.ends_with(".tar")).then_some(stem)
}

/// The contents, decompressed if need be. Parallel compressors write several streams in a row,
/// and all are read.
pub(crate) fn decompress(mut input: BufReader<File>) -> io::Result<Box<dyn Read>> {
    Ok(match input.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(Concatenated::<GzDecoder<_>>::new(input)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Box::new(XzReader::new_mem_limit(input, true, MOST_XZ_MEMORY_KIB))
        }
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Box::new(Concatenated::<BzDecoder<_>>::new(input)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(ZstdFrames {
                input,
                frame: FrameDecoder::new(),
            })
        }
        _ => Box::new(input),
    })
}

/// A decoder that stops at the end of one stream.
trait Decoder: Read {
    fn new(input: BufReader<File>) -> Self;
    fn into_input(self) -> BufReader<File>;
}

impl Decoder for GzDecoder<BufReader<File>> {
    fn new(input: BufReader<File>) -> Self {
        Self::new(input)
    }

    fn into_input(self) -> BufReader<File> {
        self.into_inner()
    }
}

impl Decoder for BzDecoder<BufReader<File>> {
    fn new(input: BufReader<File>) -> Self {
        Self::new(input)
    }

    fn into_input(self) -> BufReader<File> {
        self.into_inner()
    }
}

/// Streams in a row. Tapes and flash images pad them with zeros, which the libraries refuse.
struct Concatenated<D>(Option<D>);

impl<D: Decoder> Concatenated<D> {
    fn new(input: BufReader<File>) -> Self {
        Self(Some(D::new(input)))
    }
}

impl<D: Decoder> Read for Concatenated<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut decoder) = self.0.take() {
            let length = decoder.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                self.0 = Some(decoder);
                return Ok(length);
            }
            let mut input = decoder.into_input();
            while let zeros @ 1.. = input.fill_buf()?.iter().take_while(|it| **it == 0).count() {
                input.consume(zeros);
            }
            let has_more = !input.fill_buf()?.is_empty();
            self.0 = has_more.then(|| D::new(input));
        }
        Ok(0)
    }
}

/// `ruzstd`'s own reader stops after the first frame.
struct ZstdFrames {
    input: BufReader<File>,
    frame: FrameDecoder,
}

impl Read for ZstdFrames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.frame.is_finished() {
                let one_block = BlockDecodingStrategy::UptoBlocks(1);
                self.frame
                    .decode_blocks(&mut self.input, one_block)
                    .map_err(io::Error::other)?;
            } else if self.input.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.begin_frame()?;
            }
        }
        self.frame.read(buffer)
    }
}

impl ZstdFrames {
    fn begin_frame(&mut self) -> io::Result<()> {
        match self.frame.reset(&mut self.input) {
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => self.input.seek_relative(length.into()),
            result => result.map_err(io::Error::other),
        }
    }
}
