kind: Cluster
name: gke-staging
recipe: our-training
kubernetes: "1.34"
criteria:
  service: gke
  os: ubuntu
  accelerator: h100
  ring: staging
vars: {account: example-staging}
