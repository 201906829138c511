//! The client against a real server, and against one that checks how it is spoken to.

mod answers;
mod casd;
mod protocol;
mod silence;

use casd::Casd;
use graph_cache::Digest;
use graph_cache::store::{Entry, LogWriter, Store, capture};
use graph_remote::{BlobSource, Remote, RemoteInput, RemoteJob, Server, Unavailable};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fs, thread};
use tempfile::TempDir;
use tonic::transport::server::TcpIncoming;

/// A machine with a cache of its own.
struct Machine {
    folder: TempDir,
    store: Arc<Store>,
    remote: Remote,
}

impl Machine {
    fn new(url: &str, env: &[(&str, &str)]) -> Self {
        Self::with(url, env, |_| {})
    }

    fn with(url: &str, env: &[(&str, &str)], adjust: impl Fn(&mut Server)) -> Self {
        let env = [env, &[("GRAPH_REMOTE_TIMEOUT", "60s")]].concat();
        let env = |name: &str| Some(env.iter().find(|(set, _)| *set == name)?.1.into());
        let mut server = Server::choose(Some(url), None, env).unwrap().unwrap();
        adjust(&mut server);
        let folder = TempDir::new().unwrap();
        let store = Arc::new(Store::open(folder.path().join("cache")));
        Self {
            remote: Remote::new(&server, store.clone()),
            folder,
            store,
        }
    }

    fn build(&self, name: &str, files: &[Vec<u8>]) -> Entry {
        let (key, out) = (Digest::of(name), self.folder.path().join(name));
        fs::create_dir(&out).unwrap();
        for (number, bytes) in files.iter().enumerate() {
            fs::write(out.join(number.to_string()), bytes).unwrap();
        }
        let (captured, log) = (capture(&out, None).unwrap(), LogWriter::default());
        let put = self.store.put(&key, &captured, &out, &log, Duration::ZERO);
        put.unwrap();
        self.store.get(&key).unwrap()
    }

    async fn fetch(&self, name: &str) -> Result<Vec<Vec<u8>>, Unavailable> {
        let mut entry = self.remote.get(&Digest::of(name)).await?;
        self.remote.download_all(&mut entry).await?;
        let out = self.folder.path().join(name);
        self.store.restore(&entry, &out).unwrap();
        let read = |number: usize| fs::read(out.join(number.to_string())).unwrap();
        Ok((0..entry.outputs.len()).map(read).collect())
    }
}

/// The connections for a server of a test's own.
fn incoming() -> (SocketAddr, TcpIncoming) {
    let listener = casd::listener();
    listener.set_nonblocking(true).unwrap();
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    (
        listener.local_addr().unwrap(),
        TcpIncoming::from(listener).with_nodelay(Some(true)),
    )
}

fn noise(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(size as u64).fill(&mut bytes);
    bytes
}

#[tokio::test]
async fn results_of_every_size_reach_another_machine() {
    let casd = Casd::start(false);
    let [writer, reader] = [(); 2].map(|()| Machine::new(&casd.url(), &[]));
    let sizes = [
        0,
        1,
        20_000,
        700_000,
        700_001,
        (1 << 20) - 128,
        1 << 20,
        5 << 20,
    ];
    let mixed = Vec::from(sizes.map(noise));
    // Too many to list in one message of the action cache.
    let many = vec![b"same".to_vec(); 14_000];
    assert_eq!(reader.fetch("mixed").await, Err(Unavailable::Missing));

    let entries = [writer.build("mixed", &mixed), writer.build("many", &many)];
    for entry in &entries {
        writer.remote.put(entry.clone()).await.unwrap();
        let found = reader.remote.get(&entry.key).await.unwrap();
        assert!(found.outputs == entry.outputs);
    }
    assert_eq!(reader.store.stats().unwrap().bytes, 0);
    assert!(reader.fetch("mixed").await.unwrap() == mixed);

    // The record is a blob, for a server that drops the copy inside the result. This one keeps it.
    let is_record = |path: &_| Entry::decode(&entries[0].key, &fs::read(path).unwrap()).is_some();
    let record = casd.blobs().into_iter().find(is_record).unwrap();
    fs::write(&record, vec![0; record.metadata().unwrap().len() as usize]).unwrap();
    reader.remote.get(&entries[0].key).await.unwrap();

    for note in ["first", "second"] {
        let key = &entries[0].key;
        writer.remote.put_note(key, note.into()).await.unwrap();
        assert_eq!(reader.remote.note(key).await.unwrap(), note.as_bytes());
    }
    assert_eq!(writer.remote.warning().or(reader.remote.warning()), None);
}

#[tokio::test]
async fn damaged_and_evicted_blobs_are_missing() {
    let casd = Casd::start(false);
    let writer = Machine::new(&casd.url(), &[]);
    for (name, size) in [("batched", 100), ("streamed", 2 << 20)] {
        let entry = writer.build(name, &[noise(size)]);
        writer.remote.put(entry).await.unwrap();
        casd.damage(&noise(size));
        let reader = Machine::new(&casd.url(), &[]);
        assert_eq!(reader.fetch(name).await.err(), Some(Unavailable::Missing));
        assert!(reader.remote.warning().unwrap().contains("damaged"));
        assert_eq!(reader.store.stats().unwrap().bytes, 0);
    }

    let reader = Machine::new(&casd.url(), &[]);
    for name in ["batched", "streamed"] {
        let entry = writer.build(&format!("{name} again"), &[noise(name.len() << 17)]);
        writer.remote.put(entry.clone()).await.unwrap();
        let mut entry = reader.remote.get(&entry.key).await.unwrap();
        casd.blobs().iter().try_for_each(fs::remove_file).unwrap();
        let download = reader.remote.download_all(&mut entry).await;
        assert_eq!(download, Err(Unavailable::Missing));
    }
    assert_eq!(reader.remote.warning(), None);
}

/// Serves CONNECT with a tunnel to `server`, whatever is asked for, and reports each request.
fn proxy_to(server: SocketAddr) -> (String, mpsc::Receiver<String>) {
    let (listener, (sender, requests)) = (casd::listener(), mpsc::channel());
    let url = format!("http://me:secret@{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            _ = sender.send(lines.take_while(|line| !line.is_empty()).collect());
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(server).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    (url, requests)
}

#[tokio::test]
async fn the_environment_names_the_proxy() {
    let casd = Casd::start(false);
    let (proxy, requests) = proxy_to(casd.address);
    // Nothing listens there, so only the proxy leads to the server.
    let behind = casd::listener().local_addr().unwrap();
    let writer = Machine::new(&format!("grpc://{behind}"), &[("https_proxy", &proxy)]);
    let entry = writer.build("any", &[noise(9)]);
    writer.remote.put(entry).await.unwrap();
    let request = requests.try_iter().last().unwrap();
    assert!(request.starts_with(&format!("CONNECT {behind} ")));
    assert!(request.contains("Basic bWU6c2VjcmV0"), "{request}");

    let exempt = [("https_proxy", &*proxy), ("no_proxy", "127.0.0.0/8")];
    let reader = Machine::new(&casd.url(), &exempt);
    assert_eq!(reader.fetch("any").await, Ok(vec![noise(9)]));
    assert_eq!(requests.try_iter().count(), 0);

    let socks = proxy.replace("http", "socks5");
    let refused = Machine::new(&casd.url(), &[("all_proxy", &socks)]);
    assert_eq!(refused.fetch("any").await, Err(Unavailable::Down));
    let warning = refused.remote.warning().unwrap();
    assert!(warning.contains("$all_proxy") && !warning.contains("secret"));
}

#[tokio::test]
async fn a_dead_or_silent_server_is_given_up_on() {
    let silent = casd::listener();
    let dead = casd::listener().local_addr().unwrap();
    for (address, timeout, why) in [
        (dead, "60s", "cannot be reached"),
        (silent.local_addr().unwrap(), "100ms", "stalled for 100ms"),
    ] {
        let url = format!("grpc://{address}");
        let machine = Machine::new(&url, &[("GRAPH_REMOTE_TIMEOUT", timeout)]);
        let lookups = (0..1000).map(|_| machine.fetch("anything"));
        for answer in futures_util::future::join_all(lookups).await {
            assert_eq!(answer, Err(Unavailable::Down));
        }
        let warning = machine.remote.warning().unwrap();
        assert!(warning.contains(why), "{warning}");
    }
}

#[tokio::test]
async fn unconfined_namespace_a_worker_runs_a_job_and_only_a_success_is_reused() {
    let casd = Casd::start(true);
    let machine = Machine::new(&casd.url(), &[]);
    let (sha, source) = BlobSource::bytes(*b"hello");
    let file = RemoteInput::File {
        sha,
        executable: false,
        source,
    };
    let system = ["lib", "lib64"].map(|name| {
        let target = format!("usr/{name}");
        (name.into(), RemoteInput::Symlink { target })
    });
    let mut job = RemoteJob {
        inputs: [("w/a b/in".into(), file)]
            .into_iter()
            .chain(system)
            .collect(),
        working_folder: "w".into(),
        remember: true,
        reuse: true,
        ..RemoteJob::default()
    };
    for (path, exit_code, stdout) in [("a b/in", 0, "hello"), ("absent", 1, "")] {
        job.arguments = vec!["/usr/bin/cat".into(), path.into()];
        for again in [false, true] {
            let finished = machine.remote.execute(&job).await;
            assert_eq!(machine.remote.warning(), None);
            let finished = finished.unwrap();
            assert_eq!(
                (finished.exit_code, &*finished.stdout, finished.reused),
                (exit_code, stdout.as_bytes(), again && exit_code == 0)
            );
        }
        // What this build has already uploaded is gone, and has to be sent again.
        casd.blobs().iter().try_for_each(fs::remove_file).unwrap();
    }
}
