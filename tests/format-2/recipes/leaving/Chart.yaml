apiVersion: v2
name: leaving
version: 1.0.0
