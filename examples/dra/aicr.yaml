repository: https://github.com/example/gitops.git
