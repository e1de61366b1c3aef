# The operator's own class serves claims only. This one serves pods that ask for nvidia.com/gpu.
# An earlier Kubernetes would drop that field.
{{#if (satisfies cluster.kubernetes ">= 1.36")}}
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: nvidia-gpu
spec:
  extendedResourceName: nvidia.com/gpu
  selectors:
    - cel:
        expression: device.driver == "gpu.nvidia.com" && device.attributes[device.driver].type == "gpu"
{{/if}}
