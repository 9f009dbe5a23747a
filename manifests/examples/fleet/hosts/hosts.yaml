datum: v1alpha1
type: Host
name: web1
labels:
  environment: production
  role: web
expect:
  os: debian
---
datum: v1alpha1
type: Host
name: web2
labels:
  environment: production
  role: web
---
datum: v1alpha1
type: Host
name: web-staging
labels:
  environment: staging
  role: web
  port: 8080
---
datum: v1alpha1
type: Host
name: bastion1
labels:
  environment: production
  role: bastion
