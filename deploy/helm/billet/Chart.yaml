apiVersion: v2
name: billet
description: A Kubernetes scheduler with team queues, gangs and scorers that you write yourself
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
