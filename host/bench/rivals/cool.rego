# The `cool` preset for one workload, with its filters: the best node by load, heat, labels and record.
package cool

label_points := {"preferred": 20, "avoid": -50}

no_record := {"thermal": 0, "instability": 0}

scored := [[total, node.name] |
	some node in data.nodes
	node.open
	node.labels[input.constraint.attribute] == input.constraint.value
	node.free.cpu >= input.cpu
	node.free.memory >= input.memory
	record := object.get(data.profiles, node.name, no_record)
	affinity := object.get({input.affinity.value: input.affinity.weight}, node.labels[input.affinity.attribute], 0)
	labels := object.get(label_points, node.labels.policy, 0)
	total := ((((100 - node.metrics.cpu_load) - node.metrics.temp) + labels) + affinity) - ((0.3 * record.thermal) + (0.2 * record.instability))
]

best := max(scored)
