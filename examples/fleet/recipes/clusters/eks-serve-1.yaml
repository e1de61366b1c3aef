kind: Cluster
name: eks-serve-1
recipe: our-inference
kubernetes: "1.34"
criteria:
  service: eks
  os: ubuntu
  accelerator: a100
  ring: production
vars: {account: "011112222004"}
