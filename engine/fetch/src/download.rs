//! Takes in a file's bytes: stores, counts and hashes them.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use graph_kdl::Checksum;
use ring::digest::{Context, SHA256};

use crate::FetchError;
use crate::sizes::{CHUNK_BYTES, MOST_BYTES};
use crate::source::SourceLocation;

pub(crate) struct Download<'a> {
    file: &'a File,
    declared: Option<&'a Checksum>,
    hasher: ChecksumHasher,
    received: u64,
    total: Option<u64>,
    progress: &'a mut dyn FnMut(u64, Option<u64>),
    cancelled: &'a dyn Fn() -> bool,
}

impl<'a> Download<'a> {
    pub(crate) fn new(
        file: &'a File,
        declared: Option<&'a Checksum>,
        progress: &'a mut dyn FnMut(u64, Option<u64>),
        cancelled: &'a dyn Fn() -> bool,
    ) -> Self {
        let hasher = ChecksumHasher::like(declared);
        Self {
            file,
            declared,
            hasher,
            received: 0,
            total: None,
            progress,
            cancelled,
        }
    }

    /// Forgets what an earlier attempt brought.
    pub(crate) fn begin(&mut self, total: Option<u64>) -> Result<(), FetchError> {
        if total > Some(MOST_BYTES) {
            return Err(FetchError::TooLarge);
        }
        self.file.set_len(0)?;
        self.file.rewind()?;
        (self.hasher, self.received, self.total) = (ChecksumHasher::like(self.declared), 0, total);
        (self.progress)(0, total);
        Ok(())
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) -> Result<(), FetchError> {
        self.check_cancelled()?;
        self.received += bytes.len() as u64;
        if self.received > MOST_BYTES {
            return Err(FetchError::TooLarge);
        }
        self.hasher.update(bytes);
        self.file.write_all(bytes)?;
        (self.progress)(self.received, self.total);
        Ok(())
    }

    pub(crate) fn check_cancelled(&self) -> Result<(), FetchError> {
        if (self.cancelled)() {
            Err(FetchError::Cancelled)
        } else {
            Ok(())
        }
    }

    /// Takes a local file. It is copied, so that it cannot change after it is hashed.
    pub(crate) fn copy(&mut self, root: &Path, name: &str) -> Result<(), FetchError> {
        let unavailable = |error: io::Error| FetchError::Unavailable {
            url: name.to_owned(),
            reason: error.to_string(),
        };
        let path = root.join(name);
        let metadata = fs::metadata(&path).map_err(unavailable)?;
        if !metadata.is_file() {
            return Err(unavailable(io::Error::other("it is not a regular file")));
        }
        let mut file = File::open(&path).map_err(unavailable)?;
        self.begin(Some(metadata.len()))?;
        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            match file.read(&mut chunk).map_err(unavailable)? {
                0 => return Ok(()),
                length => self.push(&chunk[..length])?,
            }
        }
    }

    pub(crate) fn verify(self, source: &SourceLocation) -> Result<(), FetchError> {
        let (url, actual) = (source.to_string(), property(&self.hasher.finish()));
        match self.declared.map(property) {
            None => Err(FetchError::MissingHash { url, actual }),
            Some(declared) if declared != actual => Err(FetchError::WrongHash {
                url,
                declared,
                actual,
            }),
            Some(_) => Ok(()),
        }
    }
}

/// As it is written in a target file.
fn property(checksum: &Checksum) -> String {
    match checksum {
        Checksum::Sha256(hex) => format!("sha256=\"{hex}\""),
        Checksum::Blake3(hex) => format!("blake3=\"{hex}\""),
    }
}

enum ChecksumHasher {
    Sha256(Box<Context>),
    Blake3(Box<blake3::Hasher>),
}

impl ChecksumHasher {
    /// SHA-256 if none is declared, because that is what publishers list.
    fn like(declared: Option<&Checksum>) -> Self {
        match declared {
            Some(Checksum::Blake3(_)) => Self::Blake3(Box::default()),
            Some(Checksum::Sha256(_)) | None => Self::Sha256(Box::new(Context::new(&SHA256))),
        }
    }

    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha256(hasher) => hasher.update(bytes),
            Self::Blake3(hasher) => _ = hasher.update(bytes),
        }
    }

    fn finish(self) -> Checksum {
        match self {
            Self::Sha256(hasher) => Checksum::Sha256(hex::encode(hasher.finish())),
            Self::Blake3(hasher) => Checksum::Blake3(hasher.finalize().to_string()),
        }
    }
}
