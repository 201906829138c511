//! A remote board's consoles and folders. The test itself plays the board.

use super::super::{PATIENCE, Running};
use super::Hosts;
use graph_process::readable;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::thread;
use std::time::Instant;

/// `//:t`, with a board on `one` that has a serial port, a TFTP folder, a disk and these attributes.
fn lab(attrs: &str, body: &str) -> Hosts {
    let hosts = Hosts::new(&["one"], "", &format!("test t {{ needs a; {body}; }}"));
    let [tty, tftp, disk] = ["one/tty", "one/tftp", "one/disk"].map(|it| hosts.path(it));
    hosts.project.write(&disk, "").write(tftp.join("old"), "");
    let board = format!(
        "resource a {{ host one; paths {tty:?} {tftp:?} {disk:?}\n\
         attrs serial={tty:?} tftp={tftp:?} disk={disk:?} {attrs}; }}"
    );
    hosts.project.write("../lab.kdl", board);
    hosts
}

/// The board's end of the serial line.
struct Cable {
    board: File,
    _port: OwnedFd,
}

impl Cable {
    fn plug_in(hosts: &Hosts) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let board = pty::openpt(flags).unwrap();
        pty::unlockpt(&board).unwrap();
        let port = pty::ioctl_tiocgptpeer(&board, flags).unwrap();
        let mut settings = tcgetattr(&port).unwrap();
        settings.make_raw();
        tcsetattr(&port, OptionalActions::Now, &settings).unwrap();
        let name = pty::ptsname(&board, []).unwrap();
        symlink(name.to_str().unwrap(), hosts.path("one/tty")).unwrap();
        Self {
            board: board.into(),
            _port: port,
        }
    }
}

#[track_caller]
fn read_until(mut from: impl Read + AsFd, text: &str) {
    let (mut seen, deadline) = (Vec::new(), Instant::now() + PATIENCE);
    while !seen.ends_with(text.as_bytes()) {
        assert!(Instant::now() < deadline, "no {text:?} in {seen:?}");
        if readable([from.as_fd()], Some(deadline)).unwrap() == [true] {
            seen.push(0);
            from.read_exact(seen.last_chunk_mut::<1>().unwrap())
                .unwrap();
        }
    }
}

fn noise(length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..length).map(|_| random.u8(..)).collect()
}

#[test]
fn a_script_talks_to_the_serial_port_at_its_speed_and_hears_nothing_old() {
    let script = r#"script { send "ping" echo=#false; expect "pong"; }"#;
    let body = format!(r#"serial "{{{{a.serial}}}}" baud=57600; fail-on "old"; {script}"#);
    let hosts = lab("", &body);
    let mut cable = Cable::plug_in(&hosts);
    cable.board.write_all(b"old\n").unwrap();
    let test = hosts.start("test");
    read_until(&cable.board, "ping");
    assert_eq!(tcgetattr(&cable.board).unwrap().output_speed(), 57600);
    cable.board.write_all(b"pong\n").unwrap();
    test.exits(0);
}

#[test]
fn an_image_is_there_before_the_board_is_told_and_a_flood_loses_no_byte() {
    let commands = "exec 3<> {{a.serial}}; cp image {{a.tftp}}/new; echo fetch >&3; \
        cat image >&3; head -c 1000000 <&3 | cmp - image; echo {{a.disk}} > {{out}}/disk";
    let hosts = lab("", &format!(r#"inputs "image"; sh "{commands}""#));
    let (image, cable) = (noise(1_000_000), Cable::plug_in(&hosts));
    hosts.project.write("image", &image);
    let test = hosts.start("test");
    read_until(&cable.board, "fetch\n");
    assert!(fs::read(hosts.path("one/tftp/new")).unwrap() == image);
    thread::scope(|scope| {
        // Nobody reads this until the other direction is done.
        scope.spawn(|| (&cable.board).write_all(&image).unwrap());
        let mut got = vec![0; image.len()];
        (&cable.board).read_exact(&mut got).unwrap();
        assert!(got == image);
    });
    test.exits(0);
    let left = fs::read_dir(hosts.path("one/tftp")).unwrap().flatten();
    assert_eq!(Vec::from_iter(left.map(|it| it.file_name())), ["old"]);
    let disk = format!("one:{}\n", hosts.path("one/disk").display());
    assert_eq!(hosts.project.read("graph-out/t/disk"), disk);
}

#[test]
fn a_port_may_appear_late_and_its_loss_is_seen() {
    let body = r#"sh "exec 3<> {{a.serial}}; echo hello >&3; echo opened; cat <&3 || true; echo unplugged""#;
    let hosts = lab("", "sh true");
    (hosts.project).write("graph.kdl", format!("task t {{ needs a; {body}; }}"));
    let task = hosts.start("run t").until("opened");
    let cable = Cable::plug_in(&hosts);
    read_until(&cable.board, "hello");
    drop(cable);
    task.until("unplugged").exits(0);
}

#[test]
fn a_port_that_never_appears_or_is_taken_is_no_pass() {
    let hosts = lab("", r#"sh "echo reboot > {{a.serial}}""#);
    let said = hosts.start("test").exits(3);
    assert!(said.contains("one/tty: No such file"), "{said}");

    let _cable = Cable::plug_in(&hosts);
    let mut flock = hosts.project.program("flock");
    flock.arg(hosts.path("one/tty"));
    flock.args(["sh", "-c", "echo locked; cat"]);
    let _other = Running::new(flock).until("locked");
    let said = hosts.start("test").exits(3);
    assert!(said.contains("its host cannot open"), "{said}");
}

#[test]
fn a_terminal_server_is_reached_from_the_host() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("tcp://{}", server.local_addr().unwrap());
    let talk = "address={{a.server}}; test $address != $0; exec 3<> /dev/tcp/127.0.0.1/${address##*:}; \
        echo ping >&3; grep -m1 pong <&3";
    let body = format!(r#"run bash -ec "{talk}" "{address}""#);
    let hosts = lab(&format!("server={address:?}"), &body);
    let test = hosts.start("test");
    let board = thread::spawn(move || {
        let (mut line, _) = server.accept().unwrap();
        read_until(&line, "ping\n");
        line.write_all(b"pong\n").unwrap();
    });
    test.exits(0);
    board.join().unwrap();
}
