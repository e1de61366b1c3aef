kind: Cluster
name: gke-serve-1
recipe: our-inference
kubernetes: "1.34"
criteria:
  service: gke
  os: ubuntu
  accelerator: a100
  ring: production
vars: {account: example-serve-1}
