kind: Recipe
name: our-training
extends: [training, add-ons]
---
kind: Recipe
name: our-inference
extends: [inference, add-ons]
