# The server, on Debian or Ubuntu.
datum: v1alpha1
type: Package
name: nginx
desired:
  state: present
---
datum: v1alpha1
type: File
name: nginx-config
requires:
  - Package[nginx]
desired:
  path: /etc/nginx/sites-available/site
  owner: root
  group: root
  mode: "0644"
  source: files/site.conf
---
datum: v1alpha1
type: Symlink
name: site-enabled
requires:
  - File[nginx-config]
desired:
  path: /etc/nginx/sites-enabled/site
  target: ../sites-available/site
---
# The package's own site would take port 80.
datum: v1alpha1
type: Symlink
name: default-site
requires:
  - Package[nginx]
desired:
  path: /etc/nginx/sites-enabled/default
  state: absent
---
datum: v1alpha1
type: Service
name: nginx
requires:
  - Directory[public]
restartOn:
  - File[nginx-config]
  - Symlink[site-enabled]
  - Symlink[default-site]
desired:
  state: running
  enabled: true
