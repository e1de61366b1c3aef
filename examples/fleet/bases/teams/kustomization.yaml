resources: [priorities.yaml, research, product]
