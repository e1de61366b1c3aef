apiVersion: v1
kind: ServiceAccount
metadata:
  name: portal
  annotations: {{ toJson .Values.serviceAccount.annotations }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: portal
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: portal}
  template:
    metadata:
      labels: {app: portal}
    spec:
      serviceAccountName: portal
      containers:
        - name: portal
          image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
          env:
            - name: BANNER
              value: {{ tpl .Values.banner . | quote }}
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ required "set existingSecret" .Values.existingSecret }}, key: password}
---
apiVersion: v1
kind: Service
metadata:
  name: portal
spec:
  selector: {app: portal}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: portal
spec:
  rules:
    - host: {{ .Values.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: portal, port: {number: 80}}
