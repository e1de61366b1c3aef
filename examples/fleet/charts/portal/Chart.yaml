apiVersion: v2
name: portal
description: Where researchers see their jobs
version: 1.0.0
