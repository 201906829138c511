//! Runs every program whose name starts with `test-`.

#![no_std]
#![no_main]

use user::{Args, Outcome, os, println};

user::program!("");

fn main(args: Args) -> Outcome {
    args.finish()?;
    let (mut passed, mut failed) = (0, 0);
    for test in os::programs().filter(|name| name.starts_with("test-")) {
        match os::run(&test)? {
            0 => {
                passed += 1;
                println!("{test}: ok");
            }
            status => {
                failed += 1;
                println!("{test}: FAILED with status {status}");
            }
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
