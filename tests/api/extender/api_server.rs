//! A stand-in for Kubernetes' API server, which lists and watches nodes and pods.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::server::{Server, eventually, stand_in};
use crate::test_dir::TestDir;

#[derive(Default)]
struct Objects {
    is_down: bool,
    /// Each change as a watch reports it. Its place, from 1, is its resource version.
    events: Vec<Value>,
}

pub struct ApiServer {
    address: String,
    objects: Arc<Mutex<Objects>>,
}

impl Objects {
    fn events_of<'a>(&'a self, kind: &'a str, after: usize) -> impl Iterator<Item = &'a Value> {
        self.events[after..].iter().filter(move |event| event["object"]["kind"] == kind)
    }

    fn list(&self, kind: &str) -> String {
        let mut latest = BTreeMap::new();
        for event in self.events_of(kind, 0) {
            latest.insert(event["object"]["metadata"]["name"].to_string(), event);
        }
        let existing = latest.into_values().filter(|event| event["type"] != "DELETED");
        let items: Vec<&Value> = existing.map(|event| &event["object"]).collect();
        json!({"metadata": {"resourceVersion": self.events.len().to_string()}, "items": items})
            .to_string()
    }
}

impl ApiServer {
    pub fn with(objects: impl IntoIterator<Item = Value>) -> Self {
        let shared = Arc::new(Mutex::new(Objects::default()));
        let served = shared.clone();
        let address = stand_in(move |target, _| {
            let kind = if target.contains("/nodes") { "Node" } else { "Pod" };
            if served.lock().unwrap().is_down {
                return "starting".to_owned();
            }
            if !target.contains("watch=true") {
                return served.lock().unwrap().list(kind);
            }
            std::thread::sleep(Duration::from_millis(20));
            let version =
                target.split("resourceVersion=").nth(1).unwrap().split('&').next().unwrap();
            let objects = served.lock().unwrap();
            objects
                .events_of(kind, version.parse().unwrap())
                .map(|event| format!("{event}\n"))
                .collect()
        });
        let api = Self { address, objects: shared };
        objects.into_iter().for_each(|object| api.change("ADDED", object));
        api
    }

    pub fn change(&self, how: &str, mut object: Value) {
        let events = &mut self.objects.lock().unwrap().events;
        object["metadata"]["resourceVersion"] = json!((events.len() + 1).to_string());
        events.push(json!({"type": how, "object": object}));
    }

    pub fn set_down(&self, is_down: bool) {
        self.objects.lock().unwrap().is_down = is_down;
    }

    pub fn start_billet(&self, flags: &str) -> Server {
        let kubeconfig = json!({
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
            "clusters": [{"name": "it", "cluster": {"server": format!("http://{}", self.address)}}],
        });
        let test_dir = TestDir::new().with("config", kubeconfig.to_string());
        Server::on(test_dir, &format!("--kubernetes --kubeconfig config {flags}"))
    }

    /// A server that has read the cluster.
    pub fn billet(&self) -> Server {
        let server = self.start_billet("");
        eventually("it is ready", || server.send("GET /readyz", "").status == 200);
        server
    }
}
