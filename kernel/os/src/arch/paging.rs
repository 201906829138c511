//! Sv39 address spaces.
//!
//! The second gigabyte belongs to the process. The first (devices) and the third (memory) map to
//! themselves for the kernel alone, so a trap needs no change of address space.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use core::ops::Range;

use abi::Error;
use riscv::register::satp;

pub(crate) const PAGE_SIZE: usize = 4096;
const GIGABYTE: usize = 1 << 30;
pub(crate) const USER_MEMORY: Range<usize> = GIGABYTE..2 * GIGABYTE;
pub(crate) const KERNEL_MEMORY_END: usize = 3 * GIGABYTE;

const VALID: usize = 1;
pub(crate) const READ: usize = 1 << 1;
pub(crate) const WRITE: usize = 1 << 2;
pub(crate) const EXECUTE: usize = 1 << 3;
const USER: usize = 1 << 4;
const ACCESSED_AND_DIRTY: usize = 3 << 6;
const LEAF: usize = VALID | ACCESSED_AND_DIRTY;
const ENTRIES: usize = 512;

#[repr(C, align(4096))]
struct Frame<T, const N: usize>([T; N]);
type Table = Frame<usize, ENTRIES>;
type Page = Frame<u8, PAGE_SIZE>;

impl<T: Into<usize>, const N: usize> Frame<T, N> {
    fn zeroed() -> Box<Self> {
        // SAFETY: a frame is an array of integers. Made this way, it never passes over the stack.
        unsafe { Box::new_zeroed().assume_init() }
    }

    fn address(&self) -> usize {
        core::ptr::from_ref(self).expose_provenance()
    }
}

fn entry(address: usize, flags: usize) -> usize {
    (address / PAGE_SIZE) << 10 | flags
}

pub(crate) struct AddressSpace {
    root: Box<Table>,
    middle: Box<Table>,
    /// By their place in `middle`.
    leaves: BTreeMap<usize, Box<Table>>,
    /// With their permissions, by page number.
    pages: BTreeMap<usize, (Box<Page>, usize)>,
}

impl AddressSpace {
    pub(crate) fn new() -> Self {
        let (mut root, middle) = (Table::zeroed(), Table::zeroed());
        root.0[0] = entry(0, LEAF | READ | WRITE);
        root.0[1] = entry(middle.address(), VALID);
        root.0[2] = entry(2 * GIGABYTE, LEAF | READ | WRITE | EXECUTE);
        Self {
            root,
            middle,
            leaves: BTreeMap::new(),
            pages: BTreeMap::new(),
        }
    }

    /// Maps fresh pages that begin with `content`. The range must start on a page of its own.
    pub(crate) fn map(&mut self, range: Range<usize>, permissions: usize, content: &[u8]) {
        assert!(USER_MEMORY.start <= range.start && range.end <= USER_MEMORY.end);
        assert!(range.start.is_multiple_of(PAGE_SIZE));
        let mut content = content.chunks(PAGE_SIZE);
        for number in range.start / PAGE_SIZE..range.end.div_ceil(PAGE_SIZE) {
            let mut page = Page::zeroed();
            let part = content.next().unwrap_or_default();
            page.0[..part.len()].copy_from_slice(part);

            let place = number / ENTRIES % ENTRIES;
            let leaf = self.leaves.entry(place).or_insert_with(Table::zeroed);
            leaf.0[number % ENTRIES] = entry(page.address(), LEAF | USER | permissions);
            self.middle.0[place] = entry(leaf.address(), VALID);
            self.pages.insert(number, (page, permissions));
        }
    }

    pub(crate) fn read(&mut self, address: usize, into: &mut [u8]) -> Result<(), Error> {
        self.visit(address, into.len(), READ, |done, part| {
            into[done..][..part.len()].copy_from_slice(part);
        })
    }

    pub(crate) fn write(&mut self, address: usize, from: &[u8]) -> Result<(), Error> {
        self.visit(address, from.len(), WRITE, |done, part| {
            part.copy_from_slice(&from[done..][..part.len()]);
        })
    }

    /// Goes through a process's bytes by the kernel's own record of its pages, so that a bad
    /// pointer is an error and never a fault.
    fn visit(
        &mut self,
        address: usize,
        length: usize,
        permission: usize,
        mut each: impl FnMut(usize, &mut [u8]),
    ) -> Result<(), Error> {
        let mut done = 0;
        while done < length {
            let at = address + done;
            let (page, _) = (self.pages.get_mut(&(at / PAGE_SIZE)))
                .filter(|(_, permissions)| permissions & permission != 0)
                .ok_or(Error::BadPointer)?;
            let rest = &mut page.0[at % PAGE_SIZE..];
            let count = rest.len().min(length - done);
            each(done, &mut rest[..count]);
            done += count;
        }
        Ok(())
    }

    /// Makes this the hart's address space, unless it already is.
    pub(super) fn activate(&self) {
        if !self.is_active() {
            // SAFETY: the kernel is mapped as before, and `drop` lets go of the tables.
            unsafe { satp::set(satp::Mode::Sv39, 0, self.root.address() / PAGE_SIZE) };
            riscv::asm::sfence_vma_all();
            riscv::asm::fence_i();
        }
    }

    /// Must come before another hart can get at this address space, and so free it.
    pub(crate) fn deactivate(&self) {
        if self.is_active() {
            // SAFETY: the kernel's addresses are physical ones.
            unsafe { satp::set(satp::Mode::Bare, 0, 0) };
        }
    }

    fn is_active(&self) -> bool {
        satp::read().ppn() == self.root.address() / PAGE_SIZE
    }
}

impl Drop for AddressSpace {
    fn drop(&mut self) {
        self.deactivate();
    }
}
