namespace: research
resources: [../../team]
