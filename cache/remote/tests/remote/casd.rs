//! A real `buildbox-casd` on loopback.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};
use tempfile::TempDir;

pub(crate) struct Casd {
    pub(crate) address: SocketAddr,
    pub(crate) process: Child,
    folder: TempDir,
}

fn program(name: &str) -> PathBuf {
    env::split_paths(&env::var_os("PATH").unwrap())
        .map(|folder| folder.join(name))
        .find(|path| path.exists())
        .unwrap_or_else(|| panic!("{name} is missing: run the tests through ./x"))
}

/// At a loopback address of its own, so that nobody takes the port once it is closed.
pub(crate) fn listener() -> TcpListener {
    let address = Ipv4Addr::from(0x7f00_0000 | fastrand::u32(0x1_0000..0xff_0000));
    TcpListener::bind((address, 0)).unwrap()
}

impl Casd {
    pub(crate) fn start(with_workers: bool) -> Self {
        let folder = TempDir::new().unwrap();
        let address = listener().local_addr().unwrap();
        let mut command = Command::new(program("buildbox-casd"));
        command.arg(format!("--bind={address}")).arg("--reserved=0");
        if with_workers {
            command
                .arg(format!(
                    "--buildbox-run={}",
                    program("buildbox-run").display()
                ))
                .arg("--runner-arg=--bind-mount=/usr:/usr")
                .env("BUILDBOX_STAGER", "copy-or-link");
        }
        command.arg(folder.path()).stdout(Stdio::null());
        let mut process = command.stderr(Stdio::null()).spawn().unwrap();
        while TcpStream::connect(address).is_err() {
            assert_eq!(process.try_wait().unwrap(), None, "buildbox-casd ended");
            thread::sleep(Duration::from_millis(5));
        }
        Self {
            address,
            process,
            folder,
        }
    }

    pub(crate) fn url(&self) -> String {
        format!("grpc://{}", self.address)
    }

    /// The files in which it keeps blobs.
    pub(crate) fn blobs(&self) -> Vec<PathBuf> {
        let list = |folder| fs::read_dir(folder).unwrap().map(|e| e.unwrap().path());
        let folders = list(self.folder.path().join("cas/objects"));
        folders.flat_map(list).collect()
    }

    /// Changes one byte of the blob that holds `bytes`.
    pub(crate) fn damage(&self, bytes: &[u8]) {
        let mut blobs = self.blobs().into_iter();
        let path = blobs.find(|path| fs::read(path).unwrap() == bytes).unwrap();
        fs::remove_file(&path).unwrap();
        fs::write(path, [&[!bytes[0]], &bytes[1..]].concat()).unwrap();
    }
}

impl Drop for Casd {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
