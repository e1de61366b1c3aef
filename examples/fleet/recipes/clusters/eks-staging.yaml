kind: Cluster
name: eks-staging
recipe: our-training
kubernetes: "1.34"
criteria:
  service: eks
  os: ubuntu
  accelerator: h100
  ring: staging
vars: {account: "011112222002"}
