image:
  repository: ghcr.io/example/portal
  tag: 1.0.0
replicas: 1
host: portal.example.com
banner: ""
serviceAccount:
  annotations: {}
# A Secret with the key `password`.
existingSecret: ""
