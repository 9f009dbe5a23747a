datum: v1alpha1
type: Layer
name: production
precedence: 10
match:
  labels:
    environment: production
---
datum: v1alpha1
type: Package
name: strace
desired:
  state: absent
