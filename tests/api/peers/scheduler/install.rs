//! The Helm chart and the image.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::*;
use crate::peers::{Peer, free_port};

/// Unpacks the image that `BILLET_IMAGE` names into `root`. Returns its configuration.
fn unpack(test_dir: &TestDir) -> Value {
    let layout =
        std::env::var("BILLET_IMAGE").expect("BILLET_IMAGE is what `cargo xtask image` printed");
    let read =
        |path: PathBuf| -> Value { serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap() };
    let blob = |about: &Value| {
        Path::new(&layout).join("blobs").join(about["digest"].as_str().unwrap().replace(':', "/"))
    };
    let manifest = read(blob(&read(Path::new(&layout).join("index.json"))["manifests"][0]));
    std::fs::create_dir(test_dir.path("root")).unwrap();
    Run::of(command(test_dir, "tar -C root -xzf").arg(blob(&manifest["layers"][0])), "").exits(0);
    read(blob(&manifest["config"]))["config"].take()
}

impl Cluster {
    fn installed(&self, kind: &str, name: &str) -> Value {
        self.kubectl(&format!("get {kind} {name} -n {NAMESPACE} -o json"), "").exits(0).json()
    }

    /// Writes the pod's ConfigMaps and its Secret under `root`, as a kubelet would mount them.
    fn mount_volumes(&self, pod: &Value) {
        for mount in pod["containers"][0]["volumeMounts"].as_array().unwrap() {
            let folder = format!("root{}", mount["mountPath"].as_str().unwrap());
            std::fs::create_dir_all(self.test_dir.path(&folder)).unwrap();
            let mut volumes = pod["volumes"].as_array().unwrap().iter();
            let volume = volumes.find(|volume| volume["name"] == mount["name"]).unwrap();
            let (kind, name, filter) = match (
                volume["configMap"]["name"].as_str(),
                volume["secret"]["secretName"].as_str(),
            ) {
                (Some(name), _) => ("configmap", name, ""),
                (_, Some(name)) => ("secret", name, "|base64decode"),
                _ => continue,
            };
            for key in self.installed(kind, name)["data"]
                .as_object()
                .into_iter()
                .flat_map(|data| data.keys())
            {
                let template = format!("go-template={{{{index .data {key:?}{filter}}}}}");
                let line =
                    format!("kubectl --kubeconfig admin.conf get {kind} {name} -n {NAMESPACE} -o");
                let content =
                    Run::of(command(&self.test_dir, &line).arg(template), "").exits(0).stdout;
                self.test_dir.write(&format!("{folder}/{key}"), content);
            }
        }
    }

    fn mount_service_account(&self) {
        let folder = "root/var/run/secrets/kubernetes.io/serviceaccount";
        std::fs::create_dir_all(self.test_dir.path(folder)).unwrap();
        let token =
            self.kubectl(&format!("create token billet -n {NAMESPACE}"), "").exits(0).stdout;
        self.test_dir.write(&format!("{folder}/token"), token.trim());
        self.test_dir.write(&format!("{folder}/namespace"), NAMESPACE);
        self.test_dir.write(&format!("{folder}/ca.crt"), self.test_dir.read("certs/apiserver.crt"));
    }
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm, bwrap and BILLET_IMAGE"]
fn the_image_schedules_as_the_chart_starts_it_and_follows_an_upgrade_of_its_values() {
    let values = |plugin: &str| {
        json!({"policies": {"default": {"scorers": [{"plugin": plugin}]}},
            "queues": [{"name": "research", "limit": {"cpu": 6}}]})
    };
    let cluster = Cluster::with_chart(&["a", "b"], values("binpack"));
    let test_dir = &cluster.test_dir;
    let image = unpack(test_dir);
    let pod = cluster.installed("deployment", "billet")["spec"]["template"]["spec"].take();
    cluster.mount_volumes(&pod);
    cluster.mount_service_account();
    for folder in ["root/proc", "root/dev"] {
        std::fs::create_dir(test_dir.path(folder)).unwrap();
    }

    let words = |list: &Value| -> Vec<String> { serde_json::from_value(list.clone()).unwrap() };
    let container = &pod["containers"][0];
    let user = &pod["securityContext"]["runAsUser"];
    assert_eq!(image["User"], format!("{user}:{user}"));
    let mut line = format!(
        "bwrap --die-with-parent --unshare-user --uid {user} --gid {user} --ro-bind root / --tmpfs /tmp
         --ro-bind /proc /proc --dev /dev --clearenv
         --setenv KUBERNETES_SERVICE_HOST 127.0.0.1 --setenv KUBERNETES_SERVICE_PORT {}",
        cluster.port
    );
    for variable in container["env"].as_array().unwrap() {
        line += &format!(" --setenv {} {}", variable["name"], variable["value"]).replace('"', "");
    }
    // The one change to the arguments, since a test listens only on loopback.
    let address = format!("127.0.0.1:{}", free_port());
    let arguments = [words(&image["Entrypoint"]), words(&container["args"])].concat().join(" ");
    line += &format!(" {}", arguments.replace("0.0.0.0:7373", &address));
    let _billet = Peer::start(test_dir, &line);

    let research = |name| annotated(own(name, "3"), "queue", "research");
    let first = cluster.place(research("p"));
    assert_eq!(cluster.place(research("q")), first);
    cluster.create([research("r")]);
    cluster.await_verdict("r", "WaitingForQuota", "research");

    let secret = "root/etc/billet/secret";
    let ask = |line: &str| {
        test_dir.run(&format!("{line} --server https://{address} --ca-cert {secret}/ca.crt --token-file {secret}/admin-token"))
    };
    let upgrade = |plugin: &str| {
        cluster.helm("upgrade", values(plugin)).exits(0);
        cluster.mount_volumes(&pod);
    };
    ask("queue list").exits(0).says("research");
    upgrade("headroom");
    eventually("the policy is swapped", || {
        ask("policy history --json").json()["versions"][0]["version"] == 2
    });
    assert_ne!(cluster.place(own("s", "1")), first);
    upgrade("headrom");
    eventually("the refusal is an event", || {
        let events = cluster.kubectl(&format!("get events -n {NAMESPACE}"), "").stdout;
        events.contains("PolicyRefused") && events.contains("headrom")
    });
    assert_ne!(cluster.place(own("t", "1")), first);
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kubectl and helm"]
fn the_charts_pods_are_restricted_its_rights_are_few_and_a_mistyped_value_is_refused() {
    let cluster = Cluster::with_chart(&[], json!({}));
    let shared = json!({"postgres": {"urlSecret": "database"}, "prometheus": {"url": "http://127.0.0.1:9090"}});
    for (values, kind) in [(json!({}), "deployment"), (shared, "statefulset")] {
        let rendered = cluster.helm("template", values).exits(0).stdout;
        let line = format!(
            "apply -n {NAMESPACE} --server-side --force-conflicts --dry-run=server --warnings-as-errors -f -"
        );
        cluster.kubectl(&line, &rendered).exits(0).says(&format!("{kind}.apps/billet"));
    }
    let account = format!("--as system:serviceaccount:{NAMESPACE}:billet -n {NAMESPACE}");
    for forbidden in
        ["get secrets", "create pods", "patch pods", "patch nodes", "update leases/other"]
    {
        cluster.kubectl(&format!("auth can-i {forbidden} {account}"), "").exits(1);
    }
    cluster.helm("template", json!({"polices": {}})).exits(1).says("polices");
}
