# A few files under /tmp, which any user may manage.
datum: v1alpha1
type: Directory
name: hello
desired:
  path: /tmp/datum-hello
  mode: "0755"
---
datum: v1alpha1
type: File
name: greeting
requires:
  - Directory[hello]
desired:
  path: /tmp/datum-hello/greeting.txt
  mode: "0644"
  content: |
    Hello from {{ host }}.
---
datum: v1alpha1
type: File
name: next-steps
requires:
  - Directory[hello]
desired:
  path: /tmp/datum-hello/next-steps.txt
  source: files/next-steps.txt
---
datum: v1alpha1
type: Symlink
name: latest
requires:
  - Directory[hello]
  - File[greeting]
desired:
  path: /tmp/datum-hello/latest
  target: greeting.txt
