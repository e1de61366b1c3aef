# Lets the driver use GPUDirect RDMA although the instance's PCI topology does not look fit for it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: nvidia-module-parameters
data:
  nvidia.conf: NVreg_GrdmaPciTopoCheckOverride=1
