//! A real Nomad server, with nodes that are registered over its RPC port and have no client.

mod agreement;
mod generate;
mod recipes;

use std::io::Write;
use std::net::TcpStream;

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Peer, free_port};
use crate::server::{eventually, stand_in};
use crate::test_dir::TestDir;

struct Nomad {
    _agent: Peer,
    http: ureq::Agent,
    url: String,
    rpc_port: u16,
    test_dir: TestDir,
}

#[derive(serde::Deserialize)]
struct RpcHeader {
    #[serde(rename = "Error")]
    error: String,
}

impl Nomad {
    /// A server only: a client would probe the clouds' metadata addresses.
    fn start() -> Self {
        let http_port = free_port();
        let rpc_port = free_port();
        let test_dir = TestDir::new();
        let config = json!({
            "data_dir": test_dir.path("data"),
            "bind_addr": "127.0.0.1",
            "advertise": {"http": "127.0.0.1", "rpc": "127.0.0.1", "serf": "127.0.0.1"},
            "ports": {"http": http_port, "rpc": rpc_port, "serf": free_port()},
            "disable_update_check": true,
            "log_level": "WARN",
            "server": {"enabled": true, "bootstrap_expect": 1, "heartbeat_grace": "2h"},
            // It polls Consul whatever it is told, so it is given an address of ours.
            "consul": {
                "address": stand_in(|_, _| String::new()),
                "auto_advertise": false,
                "server_auto_join": false,
                "client_auto_join": false,
            },
        });
        test_dir.write("server.json", config.to_string());
        let http = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let nomad = Self {
            _agent: Peer::start(&test_dir, "nomad agent -config server.json"),
            http: http.build().into(),
            url: format!("http://127.0.0.1:{http_port}"),
            rpc_port,
            test_dir,
        };
        eventually("Nomad leads, and has its keys", || {
            let keys = nomad.try_call("GET /.well-known/jwks.json", &Value::Null);
            keys.is_ok_and(|keys| keys["keys"].get(0).is_some())
        });
        nomad
    }

    /// `line` is a method and a path.
    fn try_call(&self, line: &str, body: &Value) -> Result<Value, String> {
        let (method, path) = line.split_once(' ').unwrap();
        let request =
            ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let mut reply =
            self.http.run(request.body(body).unwrap()).map_err(|error| error.to_string())?;
        let text = reply.body_mut().read_to_string().unwrap();
        if !reply.status().is_success() {
            return Err(text);
        }
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }

    #[track_caller]
    fn call(&self, line: &str, body: Value) -> Value {
        match self.try_call(line, &body) {
            Ok(reply) => reply,
            Err(error) => panic!("{line}: {error}\n{body}"),
        }
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.call(&format!("GET {path}"), Value::Null)
    }

    fn register(&self, node: &Value) {
        const NOMAD_RPC: u8 = 1;
        let mut message = vec![NOMAD_RPC];
        let header = json!({"ServiceMethod": "Node.Register", "Seq": 0});
        message.extend(rmp_serde::to_vec(&header).unwrap());
        message.extend(rmp_serde::to_vec(&json!({"Region": "global", "Node": node})).unwrap());
        let mut stream = TcpStream::connect(("127.0.0.1", self.rpc_port)).unwrap();
        stream.write_all(&message).unwrap();
        let header: RpcHeader = rmp_serde::from_read(&stream).unwrap();
        assert_eq!(header.error, "", "{node}");
        let _: IgnoredAny = rmp_serde::from_read(&stream).unwrap();
    }

    /// Returns once Nomad has placed what it can of the job.
    fn run(&self, job: &Value) {
        let evaluation = self.call("POST /v1/jobs", json!({"Job": job}))["EvalID"].take();
        let path = format!("/v1/evaluation/{}", evaluation.as_str().unwrap());
        eventually("the job is evaluated", || self.get(&path)["Status"] != "pending");
    }
}
