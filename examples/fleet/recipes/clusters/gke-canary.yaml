kind: Cluster
name: gke-canary
recipe: our-training
kubernetes: "1.34"
criteria:
  service: gke
  os: ubuntu
  accelerator: h100
  ring: canary
vars: {account: example-canary}
