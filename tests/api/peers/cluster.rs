//! etcd and kube-apiserver, with Node objects and no kubelet.

use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

use super::relay::delaying_relay;
use super::{Peer, command, free_port};
use crate::server::{Server, eventually};
use crate::test_dir::{Run, TestDir, checkout};

const TOKEN: &str = "admin-token";

pub struct Cluster {
    api: Option<Peer>,
    _etcd: Peer,
    /// Offers the API over plain HTTP, which is far quicker than a `kubectl` for each call.
    proxy: Option<(Peer, u16)>,
    etcd_url: String,
    pub port: u16,
    pub test_dir: TestDir,
}

pub fn node(name: &str) -> Value {
    let size = json!({"cpu": "8", "memory": "32Gi", "pods": "110"});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": {"capacity": size, "allocatable": size}})
}

pub fn pod(name: &str, cpu: &str) -> Value {
    let container = json!({"name": "c", "image": "app:1", "resources": {"requests": {"cpu": cpu}}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"}, "spec": {"containers": [container]}})
}

/// Where the API has a pod.
pub fn path_of(pod: &Value) -> String {
    let [namespace, name] = ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap());
    format!("/api/v1/namespaces/{namespace}/pods/{name}")
}

pub fn shipped(file: &str) -> String {
    std::fs::read_to_string(checkout().join("deploy/kubernetes").join(file)).unwrap()
}

impl Cluster {
    /// With the shipped RBAC applied.
    pub fn start() -> Self {
        let [etcd_url, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let test_dir = TestDir::new()
            .with("tokens.csv", format!("{TOKEN},admin,1,\"system:masters\"\n"))
            .with("accounts.key", rcgen::KeyPair::generate().unwrap().serialize_pem());
        let etcd = format!(
            "etcd --data-dir etcd --unsafe-no-fsync --listen-client-urls {etcd_url} --advertise-client-urls {etcd_url}
             --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
        );
        let key = rcgen::KeyPair::from_pem(&test_dir.read("accounts.key")).unwrap();
        test_dir.write("accounts.pub", key.public_key_pem());
        let mut cluster = Self {
            api: None,
            proxy: None,
            _etcd: Peer::start(&test_dir, &etcd),
            etcd_url,
            port: free_port(),
            test_dir,
        };
        cluster.write_kubeconfig("admin.conf", TOKEN);
        cluster.restart_api();
        cluster.kubectl("apply -f -", &shipped("rbac.yaml")).exits(0);
        let token = cluster.kubectl("create token billet -n billet", "").exits(0).stdout;
        cluster.write_kubeconfig("billet.conf", token.trim());
        let port = free_port();
        let proxy =
            format!("kubectl --kubeconfig admin.conf proxy --address 127.0.0.1 --port {port}");
        cluster.proxy = Some((Peer::start(&cluster.test_dir, &proxy), port));
        eventually("the proxy listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        cluster
    }

    /// `line` is a method and a path. A patch is a merge patch. Returns the reply, whatever its status.
    pub fn attempt(&self, line: &str, body: &Value) -> Value {
        let (method, path) = line.split_once(' ').unwrap();
        let url = format!("http://127.0.0.1:{}{path}", self.proxy.as_ref().unwrap().1);
        let media_type =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(url)
            .header("content-type", media_type);
        let agent: ureq::Agent =
            ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let reply = agent.run(request.body(body).unwrap()).unwrap();
        serde_json::from_reader(std::io::BufReader::new(reply.into_body().into_reader())).unwrap()
    }

    /// As [`Cluster::attempt`], for a call that must succeed.
    #[track_caller]
    pub fn call(&self, line: &str, body: &Value) -> Value {
        let reply = self.attempt(line, body);
        assert_ne!(reply["status"], "Failure", "{line} {body}: {reply}");
        reply
    }

    /// Each with its `apiVersion` and `kind`, which a list leaves out.
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.list_at(&format!("/api/v1/{}s", kind.to_lowercase()), "v1", kind)
    }

    /// As [`Cluster::list`], for a kind of any group.
    pub fn list_at(&self, path: &str, api: &str, kind: &str) -> Vec<Value> {
        let mut list = self.call(&format!("GET {path}"), &Value::Null);
        let mut items: Vec<Value> = serde_json::from_value(list["items"].take()).unwrap();
        for item in &mut items {
            item["apiVersion"] = json!(api);
            item["kind"] = json!(kind);
            item["metadata"].as_object_mut().unwrap().remove("managedFields");
        }
        items
    }

    /// Runs Deployments, and nothing that would notice that there are no kubelets.
    pub fn controller_manager(&self) -> Peer {
        self.run_controllers("deployment,replicaset")
    }

    pub fn run_controllers(&self, names: &str) -> Peer {
        let line = format!(
            "kube-controller-manager --kubeconfig admin.conf --secure-port 0 --leader-elect=false
             --kube-api-qps 500 --kube-api-burst 500 --controllers {names}"
        );
        Peer::start(&self.test_dir, &line)
    }

    /// From now on, a Billet that is started hears of everything this much later.
    pub fn delay_watches(&self, delay: Duration) {
        let relay = delaying_relay(self.port, delay);
        let config = self.test_dir.read("billet.conf");
        let config =
            config.replace(&format!("127.0.0.1:{}", self.port), &format!("127.0.0.1:{relay}"));
        self.test_dir.write("billet.conf", config);
    }

    pub fn write_kubeconfig(&self, file: &str, token: &str) {
        let server = json!({"server": format!("https://127.0.0.1:{}", self.port), "certificate-authority": self.test_dir.path("certs/apiserver.crt")});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "it",
            "clusters": [{"name": "it", "cluster": server}],
            "users": [{"name": "it", "user": {"token": token}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        });
        self.test_dir.write(file, config.to_string());
    }

    pub fn stop_api(&mut self) {
        self.api = None;
    }

    pub fn restart_api(&mut self) {
        self.restart_api_with("");
    }

    pub fn restart_api_with(&mut self, flags: &str) {
        self.stop_api();
        let line = format!(
            "kube-apiserver --etcd-servers {} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {}
             --cert-dir certs --endpoint-reconciler-type none --token-auth-file tokens.csv --authorization-mode RBAC
             --service-account-key-file accounts.pub --service-account-signing-key-file accounts.key
             --service-account-issuer billet-test --service-cluster-ip-range 10.0.0.0/24
             --disable-admission-plugins ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection {flags}",
            self.etcd_url, self.port
        );
        self.api = Some(Peer::start(&self.test_dir, &line));
        eventually("the API server is ready", || self.kubectl("get --raw /readyz", "").status == 0);
    }

    pub fn kubectl(&self, line: &str, input: &str) -> Run {
        Run::of(
            &mut command(&self.test_dir, &format!("kubectl --kubeconfig admin.conf {line}")),
            input,
        )
    }

    #[track_caller]
    pub fn create(&self, objects: impl IntoIterator<Item = Value>) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects)});
        self.kubectl("create --validate=false -f -", &list.to_string()).exits(0);
    }

    /// Running under the shipped RBAC.
    pub fn billet(&self, test_dir: TestDir, flags: &str) -> Server {
        Server::on(
            test_dir,
            &format!(
                "--kubernetes --kubeconfig {} {flags}",
                self.test_dir.path("billet.conf").display()
            ),
        )
    }

    /// `config` is in YAML, and names the usual kubeconfig.
    pub fn scheduler(&self, config: &str) -> Peer {
        let config = config
            .replace("/etc/kubernetes/scheduler.conf", "admin.conf\n  qps: 1000\n  burst: 1000");
        self.test_dir.write("scheduler.yaml", config + "\nleaderElection: {leaderElect: false}\n");
        Peer::start(&self.test_dir, "kube-scheduler --config scheduler.yaml --secure-port 0")
    }

    /// With one extender, given as the fields of a YAML mapping.
    pub fn scheduler_calling(&self, extender: &str) -> Peer {
        let shipped = shipped("scheduler-config.yaml");
        self.scheduler(&format!(
            "{}extenders: [{{{extender}}}]",
            shipped.split_once("extenders:").unwrap().0
        ))
    }

    #[track_caller]
    pub fn node_of(&self, pod: &str) -> String {
        let node =
            || self.kubectl(&format!("get pod {pod} -o jsonpath={{.spec.nodeName}}"), "").stdout;
        eventually(&format!("{pod} is bound"), || !node().is_empty());
        node()
    }

    #[track_caller]
    pub fn place(&self, pod: Value) -> String {
        self.create([pod.clone()]);
        self.node_of(pod["metadata"]["name"].as_str().unwrap())
    }

    #[track_caller]
    pub fn await_event(&self, pod: &str, text: &str) {
        let events = || {
            self.kubectl(&format!("get events --field-selector involvedObject.name={pod}"), "")
                .stdout
        };
        eventually(&format!("{pod} has an event with {text:?}"), || events().contains(text));
    }
}
