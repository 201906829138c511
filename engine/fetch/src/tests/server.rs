//! A server on the loopback interface that gives prepared answers.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub(super) const HELLO: &str = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello";
/// Keeps the connection open and says nothing.
pub(super) const SILENCE: &str = "";

pub(super) struct Server {
    pub(super) address: SocketAddr,
    /// The head of each request, sent before it is answered.
    pub(super) requests: Receiver<String>,
}

impl Server {
    /// Gives one answer to each connection, and then repeats the last.
    pub(super) fn answering(answers: &[&str]) -> Self {
        let mut answers: Vec<String> = answers.iter().map(|&answer| answer.into()).collect();
        let mut kept_open = Vec::new();
        Self::start(move |mut stream, record| {
            record(read_head(&mut stream));
            let answer = if answers.len() > 1 {
                answers.remove(0)
            } else {
                answers[0].clone()
            };
            let _ = stream.write_all(answer.as_bytes());
            if answer == SILENCE {
                kept_open.push(stream);
            }
        })
    }

    /// Says [`HELLO`] over TLS as `localhost`, perhaps after playing the proxy that leads there.
    /// Also returns its certificate.
    pub(super) fn secure(is_behind_proxy: bool) -> (Self, String) {
        let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        let config = ServerConfig::builder_with_provider(crate::client::cryptography())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let config = Arc::new(
            config
                .with_single_cert(vec![identity.cert.der().clone()], key)
                .unwrap(),
        );
        let server = Self::start(move |mut stream, record| {
            if is_behind_proxy {
                record(read_head(&mut stream));
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            }
            let mut stream =
                StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
            record(read_head(&mut stream));
            let _ = stream.write_all(HELLO.as_bytes());
        });
        (server, identity.cert.pem())
    }

    fn start(mut serve: impl FnMut(TcpStream, &dyn Fn(String)) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (sender, requests) = channel();
        thread::spawn(move || {
            for stream in listener.incoming() {
                serve(stream.unwrap(), &|head| _ = sender.send(head));
            }
        });
        Self { address, requests }
    }

    pub(super) fn url(&self) -> String {
        format!("http://me:secret@{}/file?token=secret", self.address)
    }
}

fn read_head(stream: impl Read) -> String {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    lines
        .take_while(|line| !line.is_empty())
        .map(|line| line + "\n")
        .collect()
}
