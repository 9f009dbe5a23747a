# The account that owns the site's files.
datum: v1alpha1
type: Group
name: site
desired:
  system: true
---
datum: v1alpha1
type: User
name: site
requires:
  - Group[site]
desired:
  system: true
  primaryGroup: site
  home: /srv/site
  shell: /usr/sbin/nologin
  comment: Owner of the example site
