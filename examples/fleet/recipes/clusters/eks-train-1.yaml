kind: Cluster
name: eks-train-1
recipe: our-training
kubernetes: "1.34"
criteria:
  service: eks
  os: ubuntu
  accelerator: h100
  ring: production
vars: {account: "011112222003"}
