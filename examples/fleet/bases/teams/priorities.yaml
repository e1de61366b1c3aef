apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: preemptible-training
value: -10
description: Jobs that give way to any other
