# Every image has a digest, or a tag other than `latest`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: no-latest
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: pod
      expression: >-
        request.kind.kind == 'Pod' ? object.spec :
        request.kind.kind == 'CronJob' ? object.spec.jobTemplate.spec.template.spec : object.spec.template.spec
    - name: images
      expression: (variables.pod.containers + variables.pod.?initContainers.orValue([])).map(container, container.image)
    - name: unpinned
      expression: variables.images.filter(image, image.endsWith(':latest') || !image.matches(':[^/]+$'))
  validations:
    - expression: size(variables.unpinned) == 0
      messageExpression: "'pin the version of ' + variables.unpinned.join(', ')"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: no-latest
spec:
  policyName: no-latest
  validationActions: [Deny]
