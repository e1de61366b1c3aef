kind: Recipe
name: add-ons
description: What the platform team runs on every cluster
components:
  sealed-secrets: {}
  portal:
    chart: {path: ../charts/portal}
    valuesFiles: [../values/portal.yaml]
    files: [../secrets/portal-login.yaml]
  teams:
    kustomize: ../bases/teams
  dashboards:
    namespace: monitoring
    files: ["../dashboards/*.yaml"]
