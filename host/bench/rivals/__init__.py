"""Billet beside kube-scheduler, Nomad and OPA, on equivalent fleets, in one run."""
