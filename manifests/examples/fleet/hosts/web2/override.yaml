# One host's exception: a layer that selects it alone, above all the others.
datum: v1alpha1
type: Layer
name: web2
precedence: 100
match:
  labels:
    datum/host: web2
---
datum: v1alpha1
type: Service
name: nginx
desired:
  # Out of service until its disk is replaced.
  state: stopped
