kind: Overlay
name: kai
description: Adds the KAI Scheduler
match: {scheduler: kai}
components: [kai-scheduler]
---
kind: Overlay
name: kueue
description: Adds Kueue
match: {scheduler: kueue}
components: [kueue]
---
kind: Overlay
name: volcano
description: Adds Volcano, and lets Grove use it
match: {scheduler: volcano}
components:
  volcano: {}
  grove:
    ifPresent: true
    # With this profile, Grove does not start until Volcano's CRDs exist.
    dependsOn: [volcano]
    values:
      config: {scheduler: {profiles: [{name: default-scheduler}, {name: volcano}]}}
