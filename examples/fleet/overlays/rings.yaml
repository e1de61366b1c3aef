kind: Criterion
name: ring
values: [canary, staging, production]
---
kind: Overlay
match: {ring: canary}
components:
  gpu-operator: {values: {driver: {version: 580.126.20}}}
  portal: {values: {image: {tag: 1.5.0}}}
---
kind: Overlay
match: {ring: staging}
components:
  gpu-operator: {values: {driver: {version: 580.105.08}}}
  portal: {values: {image: {tag: 1.4.2}}}
---
kind: Overlay
match: {ring: production}
vars: {portalReplicas: 3}
components:
  gpu-operator: {values: {driver: {version: 580.105.08}}}
  portal: {values: {image: {tag: 1.4.2}}}
