//! Starts the real binary, and talks to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::test_dir::{Run, TestDir, billet, nodes};

pub struct Server {
    pub test_dir: TestDir,
    pub api: Api,
    child: Child,
    flags: String,
}

#[derive(Clone)]
pub struct Api {
    pub url: String,
    agent: ureq::Agent,
    headers: Vec<(&'static str, String)>,
}

pub struct Reply {
    pub status: u16,
    pub text: String,
    headers: ureq::http::HeaderMap,
}

/// Two nodes. `load` prefers idle, and `thermal` prefers cold.
pub const FLEET: &str = "nodes:
  - {name: cold, capacity: {cpu: 4, memory: 8Gi}, labels: {zone: a}, metrics: {cpu_load: 60, temp: 40}}
  - {name: idle, capacity: {cpu: 4, memory: 8Gi}, labels: {zone: b}, metrics: {cpu_load: 10, temp: 70}}";
pub const BY_LOAD: &str = "scorers: [{plugin: load}]";
pub const BY_HEAT: &str = "scorers: [{plugin: thermal}]";

fn spawn(test_dir: &TestDir, flags: &str, env: &[(&str, &str)]) -> (Child, Api) {
    let log =
        std::fs::File::options().create(true).append(true).open(test_dir.path("log")).unwrap();
    let mut command = billet(&test_dir.path(""));
    command.arg("serve").args(flags.split_whitespace()).env("BILLET_LISTEN", "127.0.0.1:0");
    command.envs(env.iter().copied());
    let mut child = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
    let url = line
        .trim()
        .strip_prefix("Billet is listening on ")
        .unwrap_or_else(|| panic!("it did not start: {}", test_dir.read("log")));
    let config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .timeout_global(Some(Duration::from_secs(120)));
    (child, Api { url: url.to_owned(), agent: config.build().into(), headers: Vec::new() })
}

impl Server {
    pub fn on(test_dir: TestDir, flags: &str) -> Self {
        Self::with_env(test_dir, flags, &[])
    }

    /// A restart goes without `env`.
    pub fn with_env(test_dir: TestDir, flags: &str, env: &[(&str, &str)]) -> Self {
        let (child, api) = spawn(&test_dir, flags, env);
        Self { test_dir, api, child, flags: flags.to_owned() }
    }

    /// With the nodes of [`FLEET`].
    pub fn start(flags: &str) -> Self {
        Self::on(TestDir::new().with("fleet.yaml", FLEET), &format!("fleet.yaml {flags}"))
    }

    /// `kill -9`, then the same command again.
    pub fn crash_and_restart(&mut self) {
        self.kill();
        (self.child, self.api) = spawn(&self.test_dir, &self.flags, &[]);
    }

    pub fn kill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, name: &str) {
        let line = format!("kill -{name} {}", self.child.id());
        assert!(std::process::Command::new("sh").args(["-c", &line]).status().unwrap().success());
    }

    /// SIGTERM. Returns the exit status.
    pub fn terminate(&mut self) -> Option<i32> {
        self.signal("TERM");
        self.child.wait().unwrap().code()
    }

    /// Runs a command against it.
    pub fn run(&self, line: &str) -> Run {
        self.test_dir.run(&format!("{line} --server {}", self.api.url))
    }

    /// Compiled code and plugin memories are mappings, so a leak of either shows here.
    #[cfg(target_os = "linux")]
    pub fn mappings(&self) -> usize {
        std::fs::read_to_string(format!("/proc/{}/maps", self.child.id())).unwrap().lines().count()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl std::ops::Deref for Server {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Api {
    pub fn with(&self, header: &'static str, value: &str) -> Self {
        let mut api = self.clone();
        api.headers.push((header, value.to_owned()));
        api
    }

    /// `line` is a method and a path. It fails only if no whole reply came.
    pub fn attempt(&self, line: &str, body: impl AsRef<[u8]>) -> Result<Reply, ureq::Error> {
        let (method, path) = line.split_once(' ').unwrap();
        let request =
            ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = self
            .headers
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, value));
        let (head, mut body) = self.agent.run(request.body(body.as_ref()).unwrap())?.into_parts();
        Ok(Reply {
            status: head.status.as_u16(),
            text: body.with_config().limit(1 << 30).read_to_string()?,
            headers: head.headers,
        })
    }

    pub fn send(&self, line: &str, body: impl AsRef<[u8]>) -> Reply {
        self.attempt(line, body).unwrap()
    }

    /// The JSON of a request that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str, body: impl AsRef<[u8]>) -> Value {
        self.send(line, body).is(200, "").json()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.ok(&format!("GET {path}"), "")
    }

    pub fn revision(&self) -> u64 {
        self.get("/healthz")["revision"].as_u64().unwrap()
    }

    /// The answer about one replica that requests nothing.
    #[track_caller]
    pub fn ask(&self) -> Value {
        self.ok("POST /v1/placements", json!({"workloads": [{"name": "asked"}]}).to_string())
    }

    #[track_caller]
    pub fn winner(&self) -> String {
        nodes(&self.ask()).concat()
    }

    /// Lines of the event stream, as they come.
    pub fn stream(&self, path: &str) -> impl Iterator<Item = String> + use<> {
        let body = self.agent.get(format!("{}{path}", self.url)).call().unwrap().into_body();
        BufReader::new(body.into_reader()).lines().map_while(Result::ok)
    }
}

impl Reply {
    /// An error must be a problem document that holds `text`.
    #[track_caller]
    pub fn is(self, status: u16, text: &str) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        if status >= 400 {
            assert_eq!(
                (self.header("content-type"), &self.json()["status"]),
                ("application/problem+json", &json!(status))
            );
            assert!(
                self.json()["detail"].as_str().unwrap().contains(text),
                "no {text:?} in {}",
                self.text
            );
        } else {
            assert!(self.text.contains(text), "no {text:?} in {}", self.text);
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}

/// Waits for something that happens in the background. The time is a backstop, not a measure.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "never saw that {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Runs `each` on `count` threads at once.
pub fn in_parallel<T: Send>(count: usize, each: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let each = &each;
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || each(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Another program's HTTP server, until the tests end. `answer` is given the target and the body.
/// Returns its address.
pub fn stand_in(answer: impl Fn(&str, &str) -> String + Send + Sync + 'static) -> String {
    let (listener, answer) =
        (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), std::sync::Arc::new(answer));
    let address = listener.local_addr().unwrap().to_string();
    let converse = move |stream: std::net::TcpStream| {
        let mut reader = BufReader::new(&stream);
        let head: Vec<String> =
            reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
        let length = head
            .iter()
            .find_map(|it| it.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let body = std::io::read_to_string(reader.take(length.unwrap_or(0))).ok()?;
        let reply = answer(head.first()?.split(' ').nth(1)?, &body);
        write!(
            &stream,
            "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\r\n{reply}",
            reply.len()
        )
        .ok()
    };
    std::thread::spawn(move || {
        for (stream, converse) in listener.incoming().flatten().zip(std::iter::repeat(converse)) {
            std::thread::spawn(move || converse(stream));
        }
    });
    address
}
