# With no `match`, every host gets these.
datum: v1alpha1
type: Layer
name: base
---
datum: v1alpha1
type: File
name: motd
desired:
  path: /etc/motd
  owner: root
  group: root
  mode: "0644"
  template: files/motd
---
datum: v1alpha1
type: Group
name: operators
desired: {}
---
datum: v1alpha1
type: Package
name: jq
desired: {}
