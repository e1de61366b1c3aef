kind: Cluster
name: aks-staging
recipe: our-training
kubernetes: "1.34"
criteria:
  service: aks
  os: ubuntu
  accelerator: h100
  ring: staging
vars: {account: 00000000-0000-4000-8000-000000000010}
