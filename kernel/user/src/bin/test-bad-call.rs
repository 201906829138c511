//! A system call with bad arguments is refused, and the caller lives on.

#![no_std]
#![no_main]

use user::{Args, Call, Error, NameOf, Outcome, SELF, os};

user::program!("");

const KERNEL: usize = 0x8020_0000;
const STACK_TOP: usize = 0x8000_0000;

fn refused(number: usize, arguments: [usize; 4]) -> Option<Error> {
    // SAFETY: no call here names memory that the program may write.
    unsafe { os::raw(number, arguments) }.err()
}

fn main(_: Args) -> Outcome {
    for number in [0, 1000, usize::MAX] {
        assert_eq!(refused(number, [0; 4]), Some(Error::NoSuchCall));
    }
    for address in [0, KERNEL, STACK_TOP - 4, usize::MAX] {
        for call in [Call::Write, Call::Spawn, Call::Exec] {
            let error = refused(call.number(), [address, 8, 0, 0]);
            assert_eq!(error, Some(Error::BadPointer), "{call:?} {address:#x}");
        }
    }
    let code = main as *const () as usize;
    for address in [KERNEL, code] {
        let arguments = [NameOf::Program.number(), 0, address, 8];
        let error = refused(Call::Name.number(), arguments);
        assert_eq!(error, Some(Error::BadPointer));
    }
    let endless = refused(Call::Spawn.number(), [code, usize::MAX, 0, 0]);
    assert_eq!(endless, Some(Error::BadText));

    assert_eq!(os::set_nice(SELF, 20), Err(Error::BadNice));
    assert_eq!(os::set_nice(SELF, -21), Err(Error::BadNice));
    assert_eq!(os::set_slice(SELF, 0), Err(Error::BadSlice));
    assert_eq!(os::set_affinity(SELF, 1 << 9), Err(Error::NoSuchCpu));
    assert_eq!(os::set_policy(9, "rr"), Err(Error::NoSuchCpu));
    assert_eq!(os::set_policy(0, "cfs"), Err(Error::NoSuchPolicy));
    assert_eq!(os::kill(usize::MAX), Err(Error::NoSuchProcess));
    assert_eq!(os::kill(1), Err(Error::Unkillable));
    Ok(())
}
