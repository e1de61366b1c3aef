namespace: product
resources: [../../team]
