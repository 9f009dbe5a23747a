# Marks the root, and declares the labels that hosts may have.
datum: v1alpha1
type: Fleet
name: example
inputs:
  environment:
    description: Which ring the host is in
    required: true
    oneOf: [production, staging]
  role:
    description: What the host is for
    required: true
    oneOf: [web, bastion]
  port:
    description: Where a web server listens
    default: 80
    min: 1
    max: 65535
