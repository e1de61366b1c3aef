apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: torch-distributed
  labels: {trainer.kubeflow.org/framework: torch}
spec:
  mlPolicy:
    numNodes: {{values.torchRuntime.nodes}}
    {{#if (satisfies chart.version "< 2.3")}}
    torch: {numProcPerNode: auto}
    {{else}}
    torch: {}
    {{/if}}
  template:
    spec:
      replicatedJobs:
        # Trainer finds the Job and the container to configure by this name and this label.
        - name: node
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  nodeSelector: {{optional cluster.scheduling.gpu.nodeSelector}}
                  tolerations:
                    {{#each cluster.scheduling.gpu.tolerations}}
                    - {{this}}
                    {{/each}}
                    {{#each values.torchRuntime.tolerations}}
                    - {{this}}
                    {{/each}}
                  containers:
                    - name: node
                      image: "{{values.torchRuntime.image}}"
