datum: v1alpha1
type: Layer
name: web
precedence: 20
match:
  labels:
    role: web
---
datum: v1alpha1
type: Package
name: nginx
desired: {}
---
datum: v1alpha1
type: File
name: site
requires:
  - Package[nginx]
desired:
  path: /etc/nginx/sites-available/default
  mode: "0644"
  template: files/site.conf
---
# The host keeps the hash in /etc/datum/secrets/status-password.
datum: v1alpha1
type: File
name: status-users
requires:
  - Package[nginx]
desired:
  path: /etc/nginx/status-users
  group: www-data
  mode: "0640"
  content: |
    monitor:{{ secrets.status-password }}
---
datum: v1alpha1
type: Service
name: nginx
restartOn:
  - File[site]
reloadOn:
  - File[status-users]
desired:
  state: running
  enabled: true
