//! File stamps, which save reading a file that has not changed.

use rustix::fs::{AtFlags, CWD, FileType, Stat, statat};
use rustix::path::Arg;
use serde::{Deserialize, Serialize};
use std::os::fd::BorrowedFd;
use std::thread;
use std::time::Duration;
use xxhash_rust::xxh3::xxh3_64;

/// What is at a path, after following symlinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum FileKind {
    Absent,
    File,
    Folder,
    /// A dangling symlink, a socket, a device or a pipe.
    Other,
}

/// A hash of a file's size, times, mode and inode, with its kind in the low bits.
///
/// Take it before reading the file. A stamp as young as the clock's tick vouches for nothing,
/// because a second write in that tick would leave it the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp(#[serde(with = "postcard::fixint::le")] pub(crate) u64);

const KIND: u64 = 0b0011;
const SYMLINK: u64 = 0b0100;
const YOUNG: u64 = 0b1000;
const FLAGS: u64 = KIND | SYMLINK | YOUNG;

/// The tick of file systems that keep whole seconds.
const COARSEST_TICK_SECONDS: i64 = 2;

/// Hashing this many bytes takes about a tick.
const LARGE: u64 = 8 << 20;
const LONGEST_WAIT_MS: u32 = 20;

impl Stamp {
    /// Of a path with nothing at it.
    pub const ABSENT: Self = Self(0);
    /// Holds for no file.
    pub const UNKNOWN: Self = Self(u64::MAX);

    /// Holds for any folder, whatever is in it.
    pub const ANY_FOLDER: Self = Self(FileKind::Folder as u64);

    /// Of an absolute path. A symlink's stamp covers both the link and what it leads to.
    pub fn of(path: impl Arg) -> Self {
        Self::at(CWD, path)
    }

    pub(crate) fn at(folder: BorrowedFd<'_>, path: impl Arg) -> Self {
        let stamp = path.into_with_c_str(|path| {
            let own = Self::from_stat(&statat(folder, path, AtFlags::SYMLINK_NOFOLLOW)?);
            if !own.is_symlink() {
                return Ok(own);
            }
            let target = statat(folder, path, AtFlags::empty());
            Ok(target.map_or(own, |target| own.leading_to(Self::from_stat(&target))))
        });
        stamp.unwrap_or(Self::ABSENT)
    }

    /// A link's stamp, changing with its target's, of the target's kind, and young if either is.
    fn leading_to(self, target: Self) -> Self {
        let (link, target) = (self.0, target.0);
        let flags = target & KIND | (link | target) & YOUNG | SYMLINK;
        Self((link ^ target) & !FLAGS | flags)
    }

    #[allow(
        clippy::unnecessary_cast,
        reason = "the fields' types differ between architectures"
    )]
    pub fn from_stat(stat: &Stat) -> Self {
        let fields = [
            stat.st_size as u64,
            stat.st_mtime as u64,
            stat.st_mtime_nsec as u64,
            stat.st_ctime as u64,
            stat.st_ctime_nsec as u64,
            stat.st_ino as u64,
            stat.st_mode as u64,
        ];
        let kind = match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => FileKind::File as u64,
            FileType::Directory => FileKind::Folder as u64,
            FileType::Symlink => FileKind::Other as u64 | SYMLINK,
            _ => FileKind::Other as u64,
        };
        let changed = match (stat.st_ctime as i64, stat.st_ctime_nsec as i64) {
            (seconds, 0) => (seconds + COARSEST_TICK_SECONDS, 0),
            exact => exact,
        };
        let now = crate::clock::last_tick();
        let young = if changed >= (now.tv_sec, now.tv_nsec as i64) {
            YOUNG
        } else {
            0
        };
        Self(xxh3_64(fields.map(u64::to_le_bytes).as_flattened()) & !FLAGS | kind | young)
    }

    /// For a file that the kernel makes up.
    pub fn from_digest(content: &crate::Digest) -> Self {
        Self(xxh3_64(&content.0) & !FLAGS | FileKind::File as u64)
    }

    /// The stamp that `take` gives a file of `size` bytes. For a large one it waits out the tick,
    /// which is quicker than reading the file again in the next build.
    pub fn aged(size: u64, take: impl Fn() -> Self) -> Self {
        let first = take();
        if size < LARGE || !first.is_young() {
            return first;
        }
        let later = (0..LONGEST_WAIT_MS).map(|_| {
            thread::sleep(Duration::from_millis(1));
            take()
        });
        let mut unchanged = later.take_while(|later| first.agrees(*later));
        unchanged.find(|later| !later.is_young()).unwrap_or(first)
    }

    /// Whether this earlier stamp proves that the file now stamped `now` is unchanged.
    pub fn holds(self, now: Self) -> bool {
        !self.is_young() && self.agrees(now)
    }

    /// Whether the stamps are alike. If this one is young, the content may differ all the same.
    pub fn agrees(self, now: Self) -> bool {
        let compared = if self == Self::ANY_FOLDER {
            KIND | SYMLINK
        } else {
            !YOUNG
        };
        (self.0 ^ now.0) & compared == 0
    }

    /// Whether the file had changed within the clock's tick in which this was taken.
    pub fn is_young(self) -> bool {
        self.0 & YOUNG != 0
    }

    pub fn is_symlink(self) -> bool {
        self.0 & SYMLINK != 0
    }

    pub fn kind(self) -> FileKind {
        [
            FileKind::Absent,
            FileKind::File,
            FileKind::Folder,
            FileKind::Other,
        ][(self.0 & KIND) as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;
    use std::os::unix::fs::symlink;

    #[test]
    fn no_stamp_holds_across_a_write_however_soon_it_follows() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        for round in 0..2000_u32 {
            fs::write(&path, round.to_le_bytes()).unwrap();
            let before = Stamp::of(&path);
            fs::write(&path, (!round).to_le_bytes()).unwrap();
            assert!(!before.holds(Stamp::of(&path)));
        }
    }

    #[test]
    fn a_large_file_is_stamped_after_its_tick_unless_it_changes_meanwhile() {
        let aged = |size, stamps: [u64; 3]| {
            let stamps = std::cell::RefCell::new(stamps.into_iter());
            Stamp::aged(size, || Stamp(stamps.borrow_mut().next().unwrap())).0
        };
        let (young, old, other) = (0x100 | YOUNG, 0x100, 0x200);
        assert_eq!(aged(LARGE, [young, young, old]), old);
        assert_eq!(aged(LARGE, [young, young, other]), young);
        assert_eq!(aged(LARGE - 1, [young, old, old]), young);
    }

    #[test]
    fn a_symlink_is_stamped_with_what_it_leads_to() {
        let folder = tempfile::tempdir().unwrap();
        let (link, target) = (folder.path().join("link"), folder.path().join("target"));
        assert_eq!(Stamp::of(&link).kind(), FileKind::Absent);
        symlink("target", &link).unwrap();
        assert_eq!(Stamp::of(&link).kind(), FileKind::Other);
        fs::write(&target, "one").unwrap();
        let before = Stamp::of(&link);
        assert!(before.is_symlink() && before.kind() == FileKind::File);
        assert!(before.agrees(Stamp::of(&link)));
        fs::write(&target, "three").unwrap();
        assert!(!before.agrees(Stamp::of(&link)));
    }
}
