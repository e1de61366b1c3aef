host: portal.{{vars.domain}}
replicas: "{{vars.portalReplicas}}"
serviceAccount:
  annotations: "{{vars.identity}}"
existingSecret: portal-login
# These braces are for the chart's `tpl`.
banner: "{{ .Release.Name }} on {{cluster.name}}"
