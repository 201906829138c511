//! What `graph` itself does with a `fetch`. Downloads and archives are tested in their own crate.

use crate::project::{GRAPH, Project, snapshot};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

#[test]
fn a_password_is_sent_and_is_neither_shown_nor_saved() {
    const TOKEN: &str = "ghp_S3cr3tS3cr3t";
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = Project::new(&format!(
        r#"
        let token ""
        let mode "debug"
        let hash "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
        fetch "good" url="http://{0}/empty?key={{{{token}}}}" sha256="{{{{hash}}}}"
        fetch "bad" url="http://me:{{{{token}}}}@{0}/other" sha256="{{{{hash}}}}"
        "#,
        server.local_addr().unwrap()
    ));
    thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            let status = if head.contains(TOKEN) { 200 } else { 404 };
            _ = write!(client, "HTTP/1.1 {status} \r\nContent-Length: 0\r\n\r\n");
        }
    });
    let reports = "--junit j.xml --report r.html --profile p.json";
    let mut build = project.command(&format!("build -kv token={TOKEN} mode=release {reports}"));
    let ran = crate::project::Ran::from(build.env("no_proxy", "*").output().unwrap());
    let ran = ran
        .exits(1)
        .says("repeat: graph build //:bad token='***' mode=release");
    assert_eq!(project.read("graph-out/good/empty"), "");
    assert!(!(ran.stdout + &ran.stderr).contains(TOKEN));
    for (path, (_, bytes)) in snapshot(project.outside.path()) {
        assert!(!String::from_utf8_lossy(&bytes).contains(TOKEN), "{path:?}");
    }
}

#[test]
fn the_umask_does_not_reach_what_is_unpacked() {
    let project = Project::empty();
    project.write("top/file", "");
    let sum = project.shell("tar cf a.tar top; sha256sum a.tar").stdout;
    let hash = &sum[..64];
    let target = format!(r#"fetch "a" url="a.tar" sha256="{hash}" unpack=#true"#);
    project.write("graph.kdl", target);
    let modes = "stat -c %a graph-out/a/top graph-out/a/top/file";
    let ran = project.shell(&format!("umask 077; {GRAPH} build a >&2; {modes}"));
    assert_eq!(ran.stdout, "755\n644\n");
}
