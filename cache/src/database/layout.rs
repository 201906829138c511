//! The build database's bytes: a header, a hash table of offsets, the records that it indexes, and then
//! a tail of records appended since. Numbers are little-endian.

use super::contents::Contents;
use rustc_hash::FxHashMap;
use std::io::{self, Write};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// The format's name and version.
const MAGIC: u64 = u64::from_le_bytes(*b"graphL02");
/// Magic, writer, slot count, start of the tail, and a checksum of those.
const HEADER: usize = 5 * 8;
/// Key, length and checksum.
const RECORD_HEADER: usize = 16 + 8 + 8;

pub(super) type RecordKey = u128;
/// Set in the keys of bodies, which lie after all other records.
pub(super) const BODY: RecordKey = 1 << 127;

/// The bytes are not what was written.
#[derive(Debug)]
pub(super) struct Damaged;

#[derive(Clone, Copy)]
pub(super) struct RawRecord<'a> {
    pub key: RecordKey,
    pub checksum: u64,
    value: &'a [u8],
}

impl<'a> RawRecord<'a> {
    pub(super) fn new(key: RecordKey, value: &'a [u8]) -> Self {
        Self {
            key,
            checksum: xxh3_64_with_seed(value, key as u64),
            value,
        }
    }

    /// The key and the length of the value, which is not read.
    fn header(file: &Contents, offset: usize) -> Option<(RecordKey, usize)> {
        let (key, rest) = file.get(offset, RECORD_HEADER)?.split_first_chunk()?;
        let length = word(rest, 0)? as usize;
        (length <= file.len() - offset - RECORD_HEADER)
            .then_some((RecordKey::from_le_bytes(*key), length))
    }

    fn at(file: &'a Contents, offset: usize) -> Option<Self> {
        let (key, length) = Self::header(file, offset)?;
        let (header, value) = (file.get(offset, RECORD_HEADER + length)?).split_at(RECORD_HEADER);
        let checksum = word(header, 3)?;
        Some(Self {
            key,
            checksum,
            value,
        })
    }

    pub(super) fn value(self) -> Result<&'a [u8], Damaged> {
        (Self::new(self.key, self.value).checksum == self.checksum)
            .then_some(self.value)
            .ok_or(Damaged)
    }

    pub(super) fn size(self) -> usize {
        RECORD_HEADER + self.value.len()
    }

    pub(super) fn write(self, to: &mut impl Write) -> io::Result<()> {
        to.write_all(&self.key.to_le_bytes())?;
        to.write_all(&(self.value.len() as u64).to_le_bytes())?;
        to.write_all(&self.checksum.to_le_bytes())?;
        to.write_all(self.value)
    }
}

fn word(bytes: &[u8], index: usize) -> Option<u64> {
    bytes
        .get(index * 8..)?
        .first_chunk()
        .copied()
        .map(u64::from_le_bytes)
}

/// Where the records of one file are.
#[derive(Default)]
pub(super) struct Index {
    slots: usize,
    tail: FxHashMap<RecordKey, usize>,
    /// `None` if the tail is full, or its last append was cut short.
    pub room: Option<Room>,
}

/// What the tail may still take. Its records cost every run time, and its bytes only disk.
#[derive(Clone, Copy)]
pub(super) struct Room {
    records: usize,
    bytes: usize,
}

impl Room {
    fn beside(slots: usize, indexed_bytes: usize) -> Self {
        Self {
            records: (slots / 64).max(64),
            bytes: indexed_bytes.max(64 << 10),
        }
    }

    pub(super) fn after(self, records: usize, bytes: usize) -> Option<Self> {
        Some(Self {
            records: self.records.checked_sub(records)?,
            bytes: self.bytes.checked_sub(bytes)?,
        })
    }
}

impl Index {
    /// `None` for a sound file of another version or writer.
    pub(super) fn read(bytes: &Contents, writer: u64) -> Result<Option<Self>, Damaged> {
        let header = bytes.get(0, HEADER).ok_or(Damaged)?;
        let field = |index| word(header, index).ok_or(Damaged);
        if field(4)? != xxh3_64(&header[..HEADER - 8]) || field(3)? > bytes.len() as u64 {
            return Err(Damaged);
        }
        if (field(0)?, field(1)?) != (MAGIC, writer) {
            return Ok(None);
        }
        let mut index = Self {
            slots: field(2)? as usize,
            ..Self::default()
        };
        let mut offset = field(3)? as usize;
        index.room = Some(Room::beside(index.slots, offset));
        while let Some((key, length)) = RawRecord::header(bytes, offset) {
            index.tail.insert(key, offset);
            offset += RECORD_HEADER + length;
            index.room = (index.room).and_then(|room| room.after(1, RECORD_HEADER + length));
        }
        if offset != bytes.len() {
            // A record may have been parted from its body.
            index.tail.clear();
            index.room = None;
        }
        Ok(Some(index))
    }

    pub(super) fn find<'a>(
        &self,
        bytes: &'a Contents,
        key: RecordKey,
    ) -> Result<Option<RawRecord<'a>>, Damaged> {
        if let Some(&offset) = self.tail.get(&key) {
            return RawRecord::at(bytes, offset).map(Some).ok_or(Damaged);
        }
        for slot in probe(key, self.slots) {
            match self.in_slot(bytes, slot)? {
                Some(record) if record.key != key => {}
                found => return Ok(found),
            }
        }
        Ok(None)
    }

    fn in_slot<'a>(
        &self,
        bytes: &'a Contents,
        slot: usize,
    ) -> Result<Option<RawRecord<'a>>, Damaged> {
        let offset = bytes.get(HEADER + 8 * slot, 8).and_then(|it| word(it, 0));
        match offset.ok_or(Damaged)? {
            0 => Ok(None),
            offset => RawRecord::at(bytes, offset as usize)
                .map(Some)
                .ok_or(Damaged),
        }
    }

    /// Every record, oldest first. A key may come twice.
    pub(super) fn records<'a>(&self, bytes: &'a Contents) -> Vec<RawRecord<'a>> {
        let indexed = (0..self.slots).filter_map(|slot| self.in_slot(bytes, slot).ok().flatten());
        let mut records: Vec<_> = indexed
            .chain(
                self.tail
                    .values()
                    .filter_map(|&offset| RawRecord::at(bytes, offset)),
            )
            .collect();
        records.sort_unstable_by_key(|record| record.value.as_ptr());
        records
    }
}

fn probe(key: RecordKey, slots: usize) -> impl Iterator<Item = usize> {
    (0..slots).map(move |step| (key as usize).wrapping_add(step) & (slots - 1))
}

/// Writes a whole file with no tail. Of the records with one key, the last counts.
pub(super) fn write_indexed(
    mut records: Vec<RawRecord<'_>>,
    writer: u64,
    to: &mut impl Write,
) -> io::Result<()> {
    let last: FxHashMap<RecordKey, usize> = records
        .iter()
        .enumerate()
        .map(|(at, record)| (record.key, at))
        .collect();
    let mut positions = 0..;
    records.retain(|record| positions.next() == Some(last[&record.key]));
    records.sort_by_key(|record| record.key & BODY != 0);

    let mut table = vec![0_u64; (records.len() * 2).next_power_of_two()];
    let mut offset = HEADER + table.len() * 8;
    for record in &records {
        let slot = probe(record.key, table.len()).find(|&slot| table[slot] == 0);
        table[slot.expect("the table is half empty")] = offset as u64;
        offset += record.size();
    }
    let header = [MAGIC, writer, table.len() as u64, offset as u64].map(u64::to_le_bytes);
    to.write_all(header.as_flattened())?;
    to.write_all(&xxh3_64(header.as_flattened()).to_le_bytes())?;
    table
        .iter()
        .try_for_each(|offset| to.write_all(&offset.to_le_bytes()))?;
    records.iter().try_for_each(|record| record.write(to))
}
