# Argo CD or Flux reads the compiled output from this `repository` and `branch`.
repository: https://github.com/example/gitops.git
branch: main
out: out
