//! Tasks indexed by deadline and by virtual runtime at once.
//!
//! An AVL tree is sorted by deadline, and each node knows the least virtual runtime below it.
//! That tells which side holds an eligible task, so a search walks one path from the root.

use alloc::boxed::Box;
use core::cmp::Ordering;

use super::time::VirtualTime;
use crate::TaskId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) deadline: VirtualTime,
    pub(super) task: TaskId,
}

#[derive(Default)]
pub(super) struct Index(Option<Box<Node>>);

struct Node {
    key: Key,
    vruntime: VirtualTime,
    least_vruntime: VirtualTime,
    height: u8,
    children: [Index; 2],
}

const EARLIER: usize = 0;
const LATER: usize = 1;

impl Index {
    /// The earliest deadline among the tasks whose virtual runtime is at most `limit`.
    pub(super) fn earliest_up_to(&self, limit: VirtualTime) -> Option<Key> {
        let mut node = self.0.as_deref()?;
        loop {
            node = match &node.children[EARLIER].0 {
                Some(earlier) if earlier.least_vruntime <= limit => earlier,
                _ if node.vruntime <= limit => return Some(node.key),
                _ => node.children[LATER].0.as_deref()?,
            };
        }
    }

    pub(super) fn earliest(&self) -> Option<Key> {
        let node = self.0.as_ref()?;
        node.children[EARLIER].earliest().or(Some(node.key))
    }

    /// Adds `key`, or updates its virtual runtime.
    pub(super) fn set(&mut self, key: Key, vruntime: VirtualTime) {
        self.set_with(key, vruntime, None);
    }

    /// Gives an entry a new key. It reuses the node, since a heap is shared between CPUs.
    pub(super) fn replace(&mut self, old: Key, new: Key, vruntime: VirtualTime) {
        let spare = self.unlink(old);
        self.set_with(new, vruntime, spare);
    }

    pub(super) fn remove(&mut self, key: Key) {
        self.unlink(key);
    }

    fn set_with(&mut self, key: Key, vruntime: VirtualTime, spare: Option<Box<Node>>) {
        let Some(node) = &mut self.0 else {
            let leaf = Node {
                key,
                vruntime,
                least_vruntime: vruntime,
                height: 1,
                children: Default::default(),
            };
            self.0 = spare;
            match &mut self.0 {
                Some(node) => **node = leaf,
                None => self.0 = Some(Box::new(leaf)),
            }
            return;
        };
        match node.side_of(key) {
            Some(side) => node.children[side].set_with(key, vruntime, spare),
            None => node.vruntime = vruntime,
        }
        node.rebalance();
    }

    /// Removes `key`, and returns the node that the tree no longer needs.
    fn unlink(&mut self, key: Key) -> Option<Box<Node>> {
        let node = self.0.as_mut()?;
        let spare = if let Some(side) = node.side_of(key) {
            node.children[side].unlink(key)
        } else if let Some(next) = node.children[LATER].pop_earliest() {
            (node.key, node.vruntime) = (next.key, next.vruntime);
            Some(next)
        } else {
            let earlier = node.children[EARLIER].0.take();
            return core::mem::replace(&mut self.0, earlier);
        };
        node.rebalance();
        spare
    }

    fn pop_earliest(&mut self) -> Option<Box<Node>> {
        let node = self.0.as_mut()?;
        if let Some(earliest) = node.children[EARLIER].pop_earliest() {
            node.rebalance();
            return Some(earliest);
        }
        let later = node.children[LATER].0.take();
        core::mem::replace(&mut self.0, later)
    }

    fn height(&self) -> u8 {
        self.0.as_ref().map_or(0, |node| node.height)
    }
}

impl Node {
    fn side_of(&self, key: Key) -> Option<usize> {
        match key.cmp(&self.key) {
            Ordering::Less => Some(EARLIER),
            Ordering::Equal => None,
            Ordering::Greater => Some(LATER),
        }
    }

    /// Restores balance and summaries after a change in one child.
    fn rebalance(self: &mut Box<Self>) {
        let [earlier, later] = self.children.each_ref().map(Index::height);
        if earlier.abs_diff(later) < 2 {
            return self.summarise();
        }
        let (tall, short) = if earlier > later {
            (EARLIER, LATER)
        } else {
            (LATER, EARLIER)
        };
        if let Some(child) = &mut self.children[tall].0
            && child.children[short].height() > child.children[tall].height()
        {
            child.lift(short);
        }
        self.lift(tall);
    }

    /// Rotates the child on `side` into this node's place.
    fn lift(self: &mut Box<Self>, side: usize) {
        let mut child = self.children[side].0.take().expect("the taller side");
        self.children[side].0 = child.children[1 - side].0.take();
        self.summarise();
        let parent = core::mem::replace(self, child);
        self.children[1 - side].0 = Some(parent);
        self.summarise();
    }

    fn summarise(&mut self) {
        (self.height, self.least_vruntime) = (1, self.vruntime);
        for child in self.children.iter().flat_map(|child| &child.0) {
            self.height = self.height.max(child.height + 1);
            self.least_vruntime = self.least_vruntime.min(child.least_vruntime);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The real height, having checked the balance that keeps it below 1.45 log2(n + 2).
    fn balanced_height(index: &Index) -> u8 {
        let Some(node) = &index.0 else { return 0 };
        let [earlier, later] = node.children.each_ref().map(balanced_height);
        assert!(earlier.abs_diff(later) <= 1);
        1 + earlier.max(later)
    }

    #[test]
    fn stays_balanced_under_sorted_and_random_changes() {
        let key = |task| Key {
            deadline: VirtualTime(task as u64),
            task,
        };
        let mut index = Index::default();
        for task in 0..1000 {
            index.set(key(task), VirtualTime(0));
        }
        assert_eq!(balanced_height(&index), 10);

        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            index.remove(key(rng.usize(..2000)));
            index.set(key(rng.usize(..2000)), VirtualTime(0));
            assert!(balanced_height(&index) <= 15);
        }
    }
}
