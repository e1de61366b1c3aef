# Overlays change every cluster whose criteria fit, as in:
#
# kind: Overlay
# match: {service: eks}
# components:
#   gpu-operator:
#     values: {driver: {version: "580.105.08"}}
