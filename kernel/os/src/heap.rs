//! The kernel's memory.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};

use crate::lock::Lock;

struct Heap(Lock<buddy_system_allocator::Heap<32>>);

#[global_allocator]
static HEAP: Heap = Heap(Lock::new(buddy_system_allocator::Heap::empty()));

/// # Safety
/// Nothing else may ever use these bytes.
pub(crate) unsafe fn init(start: usize, size: usize) {
    // SAFETY: the caller answers for it.
    unsafe { HEAP.0.lock().init(start, size) };
}

// SAFETY: every call is passed on as it is.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        (self.0.lock().alloc(layout)).map_or(ptr::null_mut(), NonNull::as_ptr)
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from `alloc`, with this layout.
        unsafe { (self.0.lock()).dealloc(NonNull::new_unchecked(pointer), layout) };
    }
}
