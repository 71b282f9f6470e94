//! A production GPU cluster's trace. `docs/reference/fleet-files.md` says where it is published.

use std::collections::HashMap;
use std::path::Path;

use crate::harness::{Run, billet};

fn rows(path: &Path) -> HashMap<String, Vec<String>> {
    let text = std::fs::read_to_string(path).unwrap();
    let cells =
        text.lines().skip(1).map(|line| line.split(',').map(str::to_owned).collect::<Vec<_>>());
    cells.map(|cells| (cells[0].clone(), cells)).collect()
}

#[test]
#[ignore = "needs the openb trace in BILLET_DATA; .ci/run runs it"]
fn no_node_or_device_is_overbooked() {
    let folder =
        Path::new(&std::env::var("BILLET_DATA").expect("BILLET_DATA is set")).join("openb");
    let node_list = "openb_node_list_gpu_node.csv";
    for (pod_list, policy) in
        [("openb_pod_list_default.csv", "default"), ("openb_pod_list_gpuspec33.csv", "binpack")]
    {
        let (nodes, pods) = (rows(&folder.join(node_list)), rows(&folder.join(pod_list)));
        let arguments =
            ["place", node_list, pod_list, "--json", "--explain", "0", "--policy", policy];
        let answer = Run::of(billet(&folder).args(arguments), "").json();
        let placements = answer["placements"].as_array().unwrap();
        assert_eq!(placements.len() + answer["unplaced"].as_array().unwrap().len(), pods.len());
        assert!(placements.len() > pods.len() * 3 / 4, "only {} were placed", placements.len());

        let mut used = HashMap::<(&str, String), u64>::new();
        for placement in placements {
            let (node, pod) = (
                &nodes[placement["node"].as_str().unwrap()],
                &pods[placement["workload"].as_str().unwrap()],
            );
            let number = |cell: &String| cell.parse::<u64>().unwrap();
            let mut take = |what: String, amount: u64, limit: u64| {
                let total = used.entry((&node[0], what)).or_default();
                *total += amount;
                assert!(*total <= limit, "{placement}");
            };
            take("cpu".into(), number(&pod[1]), number(&node[1]));
            take("memory".into(), number(&pod[2]), number(&node[2]));
            let devices = placement["devices"]["gpu"].as_array().cloned().unwrap_or_default();
            assert_eq!(devices.len() as u64, number(&pod[3]), "{placement}");
            for device in devices {
                assert!(device.as_u64().unwrap() < number(&node[3]), "{placement}");
                take(format!("gpu {device}"), number(&pod[4]), 1000);
            }
            assert!(
                pod[5].is_empty() || pod[5].split('|').any(|model| model == node[4]),
                "{placement}"
            );
        }
    }
}
