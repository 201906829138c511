//! Counts the primes below each number that is typed, and powers off at an empty line.

#![no_std]
#![no_main]

use axstd::io::{Read, stdin};
use axstd::time::Instant;
use axstd::{print, println};

#[unsafe(no_mangle)]
fn main() {
    println!("Hello, world!");
    while let Some(limit) = ask() {
        let began = Instant::now();
        let count = (2..limit).filter(|&number| is_prime(number)).count();
        let micros = began.elapsed().as_micros();
        println!("{count} primes below {limit}, in {micros} us");
    }
}

/// Reads a line of digits, and echoes them as a terminal would.
fn ask() -> Option<u32> {
    print!("primes> ");
    let mut number = None;
    loop {
        let mut key = [0];
        stdin().read_exact(&mut key).ok()?;
        let key = char::from(key[0]);
        if let Some(digit) = key.to_digit(10) {
            print!("{key}");
            number = Some(
                number
                    .unwrap_or(0_u32)
                    .saturating_mul(10)
                    .saturating_add(digit),
            );
        } else if matches!(key, '\r' | '\n') {
            println!();
            return number;
        }
    }
}

fn is_prime(number: u32) -> bool {
    (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor))
}
