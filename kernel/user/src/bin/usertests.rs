//! Runs every program whose name starts with `test-`, and reports as NimbOS does.

#![no_std]
#![no_main]

use user::{Args, Outcome, os, println};

user::program!("");

fn main(args: Args) -> Outcome {
    args.finish()?;
    let (mut passed, mut failed) = (0, 0);
    for test in os::programs().filter(|name| name.starts_with("test-")) {
        let pid = os::spawn(&test, 0)?;
        let status = os::wait(pid)?;
        println!("Test '{test}' in Process {pid} exited with code {status}.");
        match status {
            0 => passed += 1,
            _ => failed += 1,
        }
    }
    println!("usertests: {passed} of {} ok", passed + failed);
    if failed > 0 || passed == 0 {
        println!("usertests failed");
        os::exit(1);
    }
    println!("usertests passed!");
    Ok(())
}
