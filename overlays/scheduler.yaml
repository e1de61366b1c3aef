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
description: Adds Volcano
match: {scheduler: volcano}
components: [volcano]
