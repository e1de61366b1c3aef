# An overlay applies to every cluster whose `criteria` have the values in `match`. For example:
#
# kind: Overlay
# match: {service: eks}
# components:
#   gpu-operator:
#     values: {driver: {version: "580.105.08"}}
