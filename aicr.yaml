# `repository` and `branch` are where the controller reads the output.
repository: https://github.com/example/gitops.git
branch: main
out: out
