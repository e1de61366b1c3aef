kind: Cluster
name: aks-serve-1
recipe: our-inference
kubernetes: "1.34"
criteria:
  service: aks
  os: ubuntu
  accelerator: a100
  ring: production
vars: {account: 00000000-0000-4000-8000-000000000012}
