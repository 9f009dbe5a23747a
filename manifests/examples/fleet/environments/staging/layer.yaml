datum: v1alpha1
type: Layer
name: staging
precedence: 10
match:
  labels:
    environment: staging
---
datum: v1alpha1
type: Package
name: strace
desired:
  state: present
---
# Only the content changes. The path, owner and mode come from the base.
datum: v1alpha1
type: File
name: motd
desired:
  content: |
    {{ host }} is a staging host, and may be rebuilt at any time.
