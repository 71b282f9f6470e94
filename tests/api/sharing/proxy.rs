//! Stands between the servers and PostgreSQL, and meddles with commits.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::server::eventually;

/// What becomes of a writer's `COMMIT`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Lost,
    /// It arrives, but the connection is cut before the reply.
    Unanswered,
    /// The writer's side is cut, and it arrives seconds later.
    Late,
    /// It is kept back until released, with the transaction open.
    Held,
    /// It becomes a rollback, which is confirmed as if it were the commit.
    Faked,
}

#[derive(Default)]
struct Plot {
    next: Mutex<Option<Fate>>,
    holding: AtomicBool,
    silent: AtomicBool,
    deaf: AtomicBool,
}

pub struct Proxy {
    pub port: u16,
    plot: Arc<Plot>,
}

fn find(bytes: &[u8], text: &[u8]) -> Option<usize> {
    bytes.windows(text.len()).position(|it| it == text)
}

fn wait_while(flag: &AtomicBool) {
    while flag.load(Relaxed) {
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl Plot {
    fn relay_replies(&self, mut database: &TcpStream, mut client: &TcpStream) -> Option<()> {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = database.read(&mut buffer).ok().filter(|&it| it > 0)?;
            wait_while(&self.silent);
            client.write_all(&buffer[..length]).ok()?;
        }
    }

    fn relay(&self, mut client: &TcpStream, mut database: &TcpStream) -> Option<()> {
        let (mut buffer, mut is_writing) = (vec![0; 1 << 16], false);
        loop {
            let length = client.read(&mut buffer).ok().filter(|&it| it > 0)?;
            let bytes = &mut buffer[..length];
            wait_while(&self.silent);
            if let Some(at) = find(bytes, b"LISTEN billet").filter(|_| self.deaf.load(Relaxed)) {
                bytes[at..at + 13].copy_from_slice(b"LISTEN nobody");
            }
            if find(bytes, b"START TRANSACTION").is_some() {
                is_writing = find(bytes, b"READ ONLY").is_none();
            }
            let commit = find(bytes, b"COMMIT\0").filter(|_| is_writing);
            match commit.and_then(|at| Some((at, self.next.lock().unwrap().take()?))) {
                None => {}
                Some((_, Fate::Lost)) => return None,
                Some((_, Fate::Held)) => wait_while(&self.holding),
                Some((at, Fate::Faked)) => bytes[at..at + 6].copy_from_slice(b"ABORT "),
                Some((_, fate)) => {
                    client.shutdown(Shutdown::Both).ok()?;
                    std::thread::sleep(Duration::from_secs(if fate == Fate::Late { 3 } else { 0 }));
                }
            }
            database.write_all(bytes).ok()?;
        }
    }
}

impl Proxy {
    pub fn to(port: u16) -> Self {
        let (listener, plot) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Plot>::default());
        let proxy = Self { port: listener.local_addr().unwrap().port(), plot: plot.clone() };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (Ok(database), plot) = (TcpStream::connect(("127.0.0.1", port)), plot.clone())
                else {
                    continue;
                };
                [&client, &database].iter().for_each(|it| _ = it.set_nodelay(true));
                let (from, to, back) =
                    (database.try_clone().unwrap(), client.try_clone().unwrap(), plot.clone());
                std::thread::spawn(move || {
                    (back.relay_replies(&from, &to), to.shutdown(Shutdown::Both))
                });
                std::thread::spawn(move || {
                    (plot.relay(&client, &database), database.shutdown(Shutdown::Write))
                });
            }
        });
        proxy
    }

    pub fn doom_next_commit(&self, fate: Fate) {
        self.plot.holding.store(fate == Fate::Held, Relaxed);
        *self.plot.next.lock().unwrap() = Some(fate);
    }

    #[track_caller]
    pub fn await_doom(&self) {
        eventually("a commit came", || self.plot.next.lock().unwrap().is_none());
    }

    pub fn release(&self) {
        self.plot.holding.store(false, Relaxed);
    }

    /// Connections stay open, and nothing gets through.
    pub fn set_silent(&self, silent: bool) {
        self.plot.silent.store(silent, Relaxed);
    }

    /// Servers that start from now on hear no notification.
    pub fn deafen(&self) {
        self.plot.deaf.store(true, Relaxed);
    }
}
