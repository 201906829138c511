use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use super::server::{HELLO, SILENCE, Server};
use super::{Workspace, declare};
use crate::FetchError;
use crate::source::redirected;

fn answer(status: &str) -> String {
    format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
}

#[test]
fn credentials_are_sent_but_do_not_follow_a_redirect() {
    let mirror = Server::answering(&[HELLO]);
    let moved = answer(&format!(
        "302 Found\r\nLocation: http://{}/other",
        mirror.address
    ));
    let (origin, mut workspace) = (Server::answering(&[&moved]), Workspace::new());
    let url = origin.url().replace("me:secret", "me:s%2Fcret");
    workspace.fetch(&declare(&url, b"hello")).unwrap();

    assert_eq!(workspace.read("out/file"), "hello");
    assert_eq!(workspace.progress.last(), Some(&(5, Some(5))));
    assert!(
        origin
            .requests
            .recv()
            .unwrap()
            .contains("Basic bWU6cy9jcmV0")
    );
    assert!(!mirror.requests.recv().unwrap().contains("Basic"));
}

#[test]
fn a_busy_server_and_a_broken_connection_are_tried_again() {
    let cut_short = "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nlonger than the real one";
    let server = Server::answering(&[&answer("503 Busy"), cut_short, HELLO]);
    let mut workspace = Workspace::new();
    workspace.fetch(&declare(&server.url(), b"hello")).unwrap();
    assert_eq!(workspace.read("out/file"), "hello");
}

#[test]
fn a_server_gets_the_wait_that_it_asks_for_or_is_left_alone() {
    let busy = |wait: &str| answer(&format!("429 Busy\r\nRetry-After: {wait}"));
    let (server, started) = (Server::answering(&[&busy("1"), HELLO]), Instant::now());
    let fetch = |server: &Server| Workspace::new().fetch(&declare(&server.url(), b"hello"));
    fetch(&server).unwrap();
    assert!(started.elapsed() >= Duration::from_secs(1));
    for wait in ["3600", "Fri, 31 Dec 9999 23:59:59 GMT"] {
        let error = fetch(&Server::answering(&[&busy(wait), HELLO])).unwrap_err();
        assert!(error.to_string().contains("asks for a wait of"), "{error}");
    }
}

#[test]
fn a_location_is_taken_from_the_address_that_gave_it() {
    let from = "http://me@a/b/c/d?q".parse().unwrap();
    for (location, expected) in [
        ("HTTPS://e/f g?h=http://i", "https://e/f%20g?h=http://i"),
        ("//e/f", "http://e/f"),
        ("/e//f/?g", "http://me@a/e//f/?g"),
        ("e?to=http://f#g", "http://me@a/b/c/e?to=http://f"),
        ("./../../../e", "http://me@a/e"),
        ("?r", "http://me@a/b/c/d?r"),
    ] {
        assert_eq!(redirected(&from, location).unwrap().to_string(), expected);
    }
    assert_eq!(redirected(&from, "file://localhost/etc/passwd"), None);
}

#[test]
fn failures_name_their_cause_and_no_secret() {
    let huge = "HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n";
    for (answer, reason, tries, is_infrastructure) in [
        (
            answer("404 Gone").as_str(),
            "/file: the server answered 404 Not Found",
            1,
            false,
        ),
        (&answer("500 Oops"), "500 Internal Server Error", 4, true),
        (
            &answer("302 Found\r\nLocation: http://[secret"),
            "malformed",
            4,
            true,
        ),
        (HELLO, "is not the file that was declared", 1, false),
        (huge, "limit of 64 GiB", 1, false),
    ] {
        let server = Server::answering(&[answer]);
        let error = Workspace::new()
            .fetch(&declare(&server.url(), b"other"))
            .unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
        assert!(
            !format!("{error} {error:?}").contains("secret"),
            "{error:?}"
        );
        assert_eq!(error.is_infrastructure(), is_infrastructure, "{error}");
        assert_eq!(server.requests.try_iter().count(), tries, "{error}");
    }
}

#[test]
fn a_silent_server_times_out() {
    let server = Server::answering(&[SILENCE]);
    let mut workspace = Workspace {
        timeout: Duration::from_millis(20),
        ..Workspace::new()
    };
    let error = workspace.fetch(&declare(&server.url(), b"")).unwrap_err();
    assert!(
        error.is_infrastructure() && error.to_string().contains("timeout"),
        "{error}"
    );
}

#[test]
fn waiting_for_a_server_can_be_cancelled() {
    let server = Server::answering(&[SILENCE]);
    let has_asked = || server.requests.try_recv().is_ok();
    let result = Workspace::new().fetch_unless(&declare(&server.url(), b""), &has_asked);
    assert!(matches!(result, Err(FetchError::Cancelled)), "{result:?}");
}

#[test]
fn an_unknown_certificate_is_refused() {
    let (server, _) = Server::secure(false);
    let url = format!("https://localhost:{}/file", server.address.port());
    let error = Workspace::new()
        .fetch(&declare(&url, b"hello"))
        .unwrap_err();
    assert!(error.to_string().contains("SSL_CERT_FILE"), "{error}");
}

/// Starts itself again, because a test cannot safely change its own environment.
#[test]
fn the_environment_names_the_proxy_and_the_certificates() {
    let workspace = Workspace::new();
    if let Ok(url) = env::var("URL_TO_FETCH") {
        let (root, out) = (workspace.root.path(), workspace.at("out"));
        crate::fetch(
            &declare(&url, b"hello"),
            root,
            &out,
            root,
            &mut |_, _| {},
            &|| false,
        )
        .unwrap();
        return assert_eq!(workspace.read("out/file"), "hello");
    }
    let (server, certificate) = Server::secure(true);
    fs::write(workspace.at("roots.pem"), certificate).unwrap();
    let address = format!("localhost:{}", server.address.port());
    // Only the second hop has a proxy.
    let moved = answer(&format!("302 Found\r\nLocation: https://{address}/file"));
    let origin = Server::answering(&[&moved]);
    let output = Command::new(env::current_exe().unwrap())
        .arg("the_environment_names_the_proxy")
        .env_clear()
        .env("TMPDIR", workspace.root.path())
        .env("URL_TO_FETCH", origin.url())
        .env("https_proxy", format!("http://{}", server.address))
        .env("SSL_CERT_FILE", workspace.at("roots.pem"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(
        server
            .requests
            .try_recv()
            .unwrap()
            .starts_with(&format!("CONNECT {address} "))
    );
}
