# The `cool` preset for one workload, with its filters: the best node by load, heat, labels and record.
package cool

best := max([[total, node.name] |
	label_points := {"preferred": 20, "avoid": -50}
	affinity_points := {input.affinity.value: input.affinity.weight}
	[cpu, memory, key, value] := [input.cpu, input.memory, input.constraint.attribute, input.constraint.value]
	liked := input.affinity.attribute
	some node in data.nodes
	node.open
	node[key] == value
	node.cpu >= cpu
	node.memory >= memory
	labels := object.get(label_points, node.policy, 0) + object.get(affinity_points, node[liked], 0)
	total := (((100 - node.cpu_load) - node.temp) + labels) - ((0.3 * node.thermal) + (0.2 * node.instability))
])
