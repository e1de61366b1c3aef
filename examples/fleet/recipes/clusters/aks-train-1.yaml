kind: Cluster
name: aks-train-1
recipe: our-training
kubernetes: "1.34"
criteria:
  service: aks
  os: ubuntu
  accelerator: h100
  ring: production
vars: {account: 00000000-0000-4000-8000-000000000011}
