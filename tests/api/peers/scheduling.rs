//! An unmodified kube-scheduler, placing pods by Billet's policy.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::json;

use super::cluster::{Cluster, node, pod, shipped};
use crate::server::{BY_HEAT, BY_LOAD, Server, eventually};
use crate::test_dir::{TestDir, each};

const NODES: [&str; 3] = ["cold", "idle", "worst"];
const SAMPLES: &str = "samples:
  - {node: cold, metrics: {temp: 40, cpu_load: 60}}
  - {node: idle, metrics: {temp: 70, cpu_load: 10}}
  - {node: worst, metrics: {temp: 90, cpu_load: 90}}";

fn await_ready(server: &Server) {
    eventually("Billet has read the cluster", || server.send("GET /readyz", "").status == 200);
}

fn pods_on(server: &Server, node: &str) -> u64 {
    server.get(&format!("/v1/nodes/{node}"))["replicas"].as_u64().unwrap()
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-scheduler and kubectl"]
fn kube_scheduler_follows_the_policy_as_it_is_swapped() {
    let cluster = Cluster::start();
    cluster.create(NODES.map(node));
    let mut server = cluster.billet(TestDir::new(), "");
    await_ready(&server);
    server.ok("POST /v1/metrics", SAMPLES);
    let url = format!("urlPrefix: '{}/v1/kubernetes'", server.url);
    let scheduler =
        cluster.scheduler_calling(&format!("{url}, filterVerb: choose, nodeCacheCapable: true"));

    server.ok("PUT /v1/policies/default", BY_HEAT);
    assert_eq!(["a", "b"].map(|name| cluster.place(pod(name, "100m"))), ["cold", "cold"]);
    server.ok("PUT /v1/policies/default", BY_LOAD);
    assert_eq!(cluster.place(pod("c", "100m")), "idle");
    eventually("c is mirrored", || pods_on(&server, "idle") == 1);
    let decision = &server.get("/v1/decisions?workload=default%2Fc")["decisions"][0];
    assert_eq!(each(&decision["candidates"], "node"), ["idle", "cold", "worst"]);
    server.run("decision --workload default/c").exits(0).says("idle");

    server.ok("PUT /v1/policies/careful", "scorers: [{plugin: thermal, config: {limit: 35}}]");
    let mut careful = pod("careful", "100m");
    careful["metadata"]["annotations"] = json!({"billet/policy": "careful"});
    cluster.create([careful]);
    cluster.await_event("careful", "Billet: vetoed by thermal: 40 °C, over the limit of 35 °C");

    // A burst is spread by what has been answered, and not only by what has been seen bound.
    server.ok("PUT /v1/policies/default", "scorers: [{plugin: headroom}]");
    cluster.create((0..18).map(|n| pod(&format!("burst-{n}"), "1")));
    eventually("the burst is mirrored", || {
        NODES.iter().map(|it| pods_on(&server, it)).sum::<u64>() == 21
    });
    assert_eq!(NODES.map(|it| pods_on(&server, it)), [8, 7, 6]);

    // Blended, and with whole Node objects: the weight outvotes the scheduler's liking for room.
    drop(scheduler);
    server.ok("PUT /v1/policies/default", BY_HEAT);
    let scheduler = cluster.scheduler_calling(&format!(
        "{url}, filterVerb: filter, prioritizeVerb: prioritize, weight: 20"
    ));
    assert_eq!(cluster.place(pod("blended", "1")), "cold");

    server.kill();
    cluster.create([pod("orphan", "100m")]);
    cluster.await_event("orphan", "connection refused");
    drop(scheduler);
    let _scheduler =
        cluster.scheduler_calling(&format!("{url}, filterVerb: choose, ignorable: true"));
    assert_eq!(["orphan", "careful"].map(|it| NODES.contains(&&*cluster.node_of(it))), [true; 2]);
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-scheduler and kubectl"]
fn the_shipped_files_work_and_the_mirror_outlasts_the_api_server() {
    let mut cluster = Cluster::start();
    let dry_run = cluster
        .kubectl("apply --dry-run=server --warnings-as-errors -f -", &shipped("billet.yaml"));
    dry_run.exits(0).says("deployment.apps/billet created (server dry run)");
    for forbidden in ["get secrets", "create pods --subresource binding", "patch nodes"] {
        cluster
            .kubectl(
                &format!("auth can-i {forbidden} --as system:serviceaccount:billet:billet"),
                "",
            )
            .exits(1);
    }
    cluster.create(NODES.map(node));

    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let secrets = &cluster.test_dir;
    secrets.write("ca.crt", authority.pem());
    for (file, names) in
        [("tls", vec!["billet.billet.svc".into(), "127.0.0.1".into()]), ("scheduler", vec![])]
    {
        let key = KeyPair::generate().unwrap();
        secrets.write(
            &format!("{file}.crt"),
            CertificateParams::new(names).unwrap().signed_by(&key, &authority).unwrap().pem(),
        );
        secrets.write(&format!("{file}.key"), key.serialize_pem());
    }
    secrets.write("tokens.yaml", "tokens: [{name: ops, roles: [admin], token: 0123456789abcdef}]");
    secrets.write("token", "0123456789abcdef");
    let folder = secrets.path("").display().to_string();
    let flags =
        "--tokens @tokens.yaml --tls-cert @tls.crt --tls-key @tls.key --scheduler-ca @ca.crt";
    let server = cluster.billet(
        TestDir::new().with("heat.yaml", BY_HEAT),
        &format!("{} --policy heat.yaml", flags.replace('@', &folder)),
    );
    let ask = |line: &str| {
        server.run(&format!("{line} --ca-cert {folder}ca.crt --token-file {folder}token"))
    };
    eventually("the nodes are mirrored", || ask("node list").stdout.contains("worst"));
    for node in ["cold", "idle"] {
        ask(&format!("node cordon {node}")).exits(0);
    }
    let config =
        shipped("scheduler-config.yaml").replace("https://billet.billet.svc:7373", &server.url);
    let scheduler = cluster.scheduler(
        &config
            .replace("/etc/kubernetes/billet/", &folder)
            .replace("ignorable: true", "ignorable: false"),
    );
    assert_eq!(["a", "b"].map(|name| cluster.place(pod(name, "1"))), ["worst", "worst"]);
    drop(scheduler);
    let anonymous = config
        .lines()
        .filter(|it| !it.contains("billet/scheduler."))
        .collect::<Vec<_>>()
        .join("\n");
    let _scheduler = cluster.scheduler(
        &anonymous
            .replace("/etc/kubernetes/billet/", &folder)
            .replace("ignorable: true", "ignorable: false"),
    );
    cluster.create([pod("stranger", "1")]);
    cluster.await_event("stranger", "code 401");

    // While Billet is stopped the cluster changes, and a new API server has no history to resume from.
    server.signal("STOP");
    cluster.restart_api();
    cluster.kubectl("delete pod a --force", "").exits(0);
    cluster.kubectl("delete node idle", "").exits(0);
    cluster.create([node("late")]);
    cluster.restart_api();
    server.signal("CONT");
    let fleet = || ask("export --json").json();
    eventually("the mirror has caught up", || {
        each(&fleet()["nodes"], "name") == ["cold", "late", "worst"]
            && each(&fleet()["workloads"], "name") == ["default/b"]
    });
    assert_eq!(fleet()["nodes"][0]["eligible"], false, "a cordon made in Billet stays");
    assert!(
        server.test_dir.read("log").contains("too old resource version"),
        "{}",
        server.test_dir.read("log")
    );
}
