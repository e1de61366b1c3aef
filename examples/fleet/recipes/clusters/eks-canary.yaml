kind: Cluster
name: eks-canary
recipe: our-training
kubernetes: "1.34"
criteria:
  service: eks
  os: ubuntu
  accelerator: h100
  ring: canary
vars: {account: "011112222001"}
