# Every image comes from a registry in the list. An image without a registry comes from docker.io.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: approved-registries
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
    - name: approved
      expression: "['nvcr.io/', 'registry.k8s.io/', 'quay.io/', 'ghcr.io/', 'docker.io/alpine/']"
    - name: others
      expression: variables.images.filter(image, !variables.approved.exists(prefix, image.startsWith(prefix)))
  validations:
    - expression: size(variables.others) == 0
      messageExpression: "'use an approved registry for ' + variables.others.join(', ')"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: approved-registries
spec:
  policyName: approved-registries
  validationActions: [Deny]
