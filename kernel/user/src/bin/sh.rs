//! The shell. It runs its arguments, which are the kernel's command line, and then prompts.

#![no_std]
#![no_main]

use arrayvec::ArrayVec;
use user::{
    Args, Error, FOREGROUND, MAX_PROCESSES, MAX_TEXT, MUTED, Outcome, Pid, State, os, print,
    println,
};

user::program!("[COMMANDS]");

const HELP: &str = "\
COMMAND [> /dev/null] [&]   run a program; Ctrl-C kills it, and `ls` lists them
COMMAND; COMMAND            one after the other
jobs                        list the background jobs
exit [STATUS]               turn the machine off";

const CTRL_C: u8 = 3;
const CTRL_D: u8 = 4;
const BACKSPACE: u8 = 8;
const ESCAPE: u8 = 27;
const DELETE: u8 = 127;

#[derive(Default)]
struct Shell {
    jobs: ArrayVec<Pid, MAX_PROCESSES>,
    last_key: u8,
}

fn main(args: Args) -> Outcome {
    println!("Type `help` for help.");
    let mut shell = Shell::default();
    shell.run(args.command().unwrap_or_default());
    loop {
        shell.reap();
        print!(">> ");
        match shell.read_line().as_deref().map(str::from_utf8) {
            Some(Ok(line)) => shell.run(line),
            _ => println!("sh: {}", Error::BadText),
        }
    }
}

impl Shell {
    /// `None` for a line that was too long: to run a part of it would be a guess.
    fn read_line(&mut self) -> Option<ArrayVec<u8, MAX_TEXT>> {
        let mut line = ArrayVec::new();
        let mut fits = true;
        loop {
            let key = os::read();
            match (core::mem::replace(&mut self.last_key, key), key) {
                (b'\r', b'\n') => {}
                (_, b'\r' | b'\n') => {
                    print!("\n");
                    return fits.then_some(line);
                }
                (_, CTRL_C) => {
                    println!("^C");
                    return Some(ArrayVec::new());
                }
                (_, CTRL_D) if line.is_empty() => os::exit(0),
                (_, BACKSPACE | DELETE) if !line.is_empty() => {
                    let continues_character = |byte| byte & 0xc0 == 0x80;
                    while line.pop().is_some_and(continues_character) {}
                    print!("\x08 \x08");
                }
                // An arrow or function key: skip to the last byte of its sequence.
                (ESCAPE, b'[' | b'O') => while !(b'@'..=b'~').contains(&os::read()) {},
                (_, key) if key.is_ascii_control() && key != b'\t' => {}
                (_, key) => {
                    fits &= line.try_push(key).is_ok();
                    os::write(&[key]);
                }
            }
        }
    }

    fn run(&mut self, line: &str) {
        for command in line.split_inclusive([';', '&']) {
            let command = command.trim_end_matches(';').trim();
            let name = command.split_whitespace().next().unwrap_or_default();
            user::report(name, "[STATUS]", self.execute(command));
        }
    }

    fn execute(&mut self, line: &str) -> Outcome {
        let mut args = Args::new(line);
        match args.next() {
            None => {}
            Some("help") => println!("{HELP}"),
            Some("jobs") => self.jobs.iter().for_each(|job| println!("[{job}]")),
            Some("exit") if args.is_empty() => os::exit(0),
            Some("exit") => os::exit(args.parse()?),
            Some(_) => self.launch(line)?,
        }
        Ok(())
    }

    fn launch(&mut self, line: &str) -> Outcome {
        let background = line.strip_suffix('&').map(str::trim_end);
        let line = background.unwrap_or(line);
        let (command, muted) = match line.split_once('>') {
            None => (line, 0),
            Some((command, file)) if file.trim() == "/dev/null" => (command, MUTED),
            Some(_) => {
                println!("sh: there are no files: output can only go to /dev/null");
                return Ok(());
            }
        };
        if background.is_some() {
            let job = os::spawn(command, muted)?;
            self.jobs.push(job);
            println!("[{job}]");
        } else if let status @ 1.. = os::wait(os::spawn(command, muted | FOREGROUND)?)? {
            println!("sh: exit status {status}");
        }
        Ok(())
    }

    /// Reports and forgets the jobs that have ended.
    fn reap(&mut self) {
        self.jobs.retain(|&mut job| {
            let ended = os::state(job) == Ok(State::Ended);
            if ended && let Ok(status) = os::wait(job) {
                println!("[{job}] ended with status {status}");
            }
            !ended
        });
    }
}
