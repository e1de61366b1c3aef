kind: Cluster
name: gke-train-1
recipe: our-training
kubernetes: "1.34"
criteria:
  service: gke
  os: ubuntu
  accelerator: h100
  ring: production
vars: {account: example-train-1}
