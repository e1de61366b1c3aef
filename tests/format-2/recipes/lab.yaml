kind: Cluster
name: lab
kubernetes: "1.34"
components:
  store: {chart: {path: store}}
  app: {chart: {path: app}}
  leaving: {chart: {path: leaving}}
