# What is served. nginx reads these at each request, so they restart nothing.
datum: v1alpha1
type: Directory
name: site
requires:
  - User[site]
desired:
  path: /srv/site
  owner: root
  group: site
  mode: "0755"
---
datum: v1alpha1
type: Directory
name: public
requires:
  - Directory[site]
desired:
  path: /srv/site/public
  owner: site
  group: site
  mode: "0755"
---
datum: v1alpha1
type: File
name: page
requires:
  - Directory[public]
desired:
  path: /srv/site/public/index.html
  owner: site
  group: site
  mode: "0644"
  template: files/index.html
