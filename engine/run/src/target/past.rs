//! What a target's last receipt says, unpacked.

use crate::files::Seen;
use crate::receipt::{Details, Receipt, Record};
use graph_cache::Digest;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(crate) struct Past<'a> {
    pub receipt: Option<(Receipt<'a>, Details<'a>)>,
    /// Sorted by file.
    pub records: Vec<Record>,
    /// The files whose stamps still hold.
    pub files: FxHashMap<&'a str, Seen>,
    /// An earlier round of this build made it.
    pub may_reuse_anything: bool,
}

impl<'a> Past<'a> {
    pub(super) fn new(
        receipt: Receipt<'a>,
        details: Details<'a>,
        touched: &[usize],
        may_reuse_anything: bool,
    ) -> Self {
        let digests: Vec<Digest> = details.basis.unpack();
        let files = receipt
            .files
            .zip(digests)
            .enumerate()
            .filter(|(position, _)| touched.binary_search(position).is_err());
        let files = files.filter_map(|(_, ((path, stamp), digest))| {
            Some((path.to_str().ok()?, Seen { stamp, digest }))
        });
        Self {
            receipt: Some((receipt, details)),
            records: details.records.unpack(),
            files: files.collect(),
            may_reuse_anything,
        }
    }
}
