mod archives;
mod files;
mod server;
mod web;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use graph_kdl::{Checksum, Fetch, Spanned};
use tempfile::TempDir;
use ureq::tls::RootCerts;

use crate::client::Client;
use crate::{FetchError, FetchJob};

/// A declaration that is right if `url` holds `contents`.
fn declare(url: &str, contents: &[u8]) -> Fetch {
    Fetch {
        url: Spanned {
            value: url.to_owned(),
            span: Default::default(),
        },
        checksum: Some(Checksum::Blake3(blake3::hash(contents).to_string())),
        unpack: false,
    }
}

/// A root with `out` in it, and a client that trusts nobody and uses no proxy.
struct Workspace {
    root: TempDir,
    timeout: Duration,
    progress: Vec<(u64, Option<u64>)>,
}

impl Workspace {
    fn new() -> Self {
        Self {
            root: tempfile::tempdir().unwrap(),
            timeout: Duration::from_secs(60),
            progress: Vec::new(),
        }
    }

    fn at(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.at(name)).unwrap()
    }

    fn fetch_unless(
        &mut self,
        fetch: &Fetch,
        cancelled: &dyn Fn() -> bool,
    ) -> Result<(), FetchError> {
        let (root, out) = (self.root.path(), &self.at("out"));
        let client = &|| {
            let nobody = RootCerts::new_with_certs(&[]);
            Client::new(nobody, |_| None, self.timeout, Duration::ZERO)
        };
        let progress = &mut |done, total| self.progress.push((done, total));
        let result = FetchJob {
            fetch,
            root,
            out,
            scratch: root,
            progress,
            cancelled,
            client,
        }
        .run();
        let left = fs::read_dir(out).into_iter().flatten().count();
        assert!(result.is_ok() || left == 0, "{result:?} left files");
        result
    }

    fn fetch(&mut self, fetch: &Fetch) -> Result<(), FetchError> {
        self.fetch_unless(fetch, &|| false)
    }
}
